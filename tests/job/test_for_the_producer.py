"""What a breach's verdict gives its notice."""

import pytest

from tests.job.orders import NOT_NEGATIVE, SMALL_MEAN, bad, csv, good, orders


@pytest.mark.parametrize("action", ["quarantine", "fail_without_loading"])
def test_a_breach_counts_each_rules_rows_and_names_the_files_at_fault(deploy, action):
    pipeline = deploy(orders(action))

    def after(**files):
        for name, lines in files.items():
            pipeline.put(f"{name} ä.csv", csv(*lines))
        pipeline.run()
        verdict = pipeline.gate.status().verdict
        assert verdict.file_count == len(verdict.files)
        names = "".join(uri.rpartition("/")[2].removesuffix(" ä.csv") for uri in verdict.files)
        return names, {rule.rule: rule.rows for rule in verdict.failed_rules}

    assert after(a=good(1, 2), b=[*good(3, 4), *bad(5, 6)]) == ("b", {NOT_NEGATIVE: 2})
    if action == "quarantine":
        assert after(c=good(7), d=["8,94711,ok"]) == ("cd", {SMALL_MEAN: None})
