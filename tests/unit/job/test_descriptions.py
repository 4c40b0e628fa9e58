import pytest

from dqgate import Contract
from dqgate_glue.targets.descriptions import TABLE, reconciled, wanted_texts

_, WRITTEN = reconciled({"a": "old"}, {"a": ""}, {}, {})


@pytest.mark.parametrize(
    ("wanted", "in_iceberg", "in_catalog", "expected", "is_own"),
    [
        ("new", "old", "old", "new", True),
        ("", "old", "old", "", False),
        ("new", "", "", "new", True),
        ("new", "by SQL", "by SQL", "by SQL", False),
        ("new", "by SQL", "old", "by SQL", False),
        ("new", "old", "in the console", "in the console", False),
        ("new", "by SQL", "in the console", "in the console", False),
    ],
)
def test_only_dqgates_own_text_is_replaced(wanted, in_iceberg, in_catalog, expected, is_own):
    texts, written = reconciled({"a": wanted, "absent": "x"}, {"a": in_iceberg}, {"a": in_catalog}, WRITTEN)
    assert texts == {"a": expected}
    assert list(written) == ["a"] * is_own


@pytest.mark.parametrize("word", ["word\n", "😀\x07"])
def test_texts_fit_the_data_catalog_and_still_name_the_gate(word):
    contract = Contract(
        name="c",
        description=word * 3000,
        owners={"gatekeeper": "g", "consumers": [f"team-{number}" for number in range(20)]},
        on_failure="continue",
        columns={"Id": {"required": True, "description": word * 3000}},
    )
    texts = wanted_texts(contract.plan(), "g" * 37)
    assert texts[TABLE].endswith("g" * 37)
    for key, limit in ((TABLE, 2048), ("id", 255)):
        assert texts[key].isprintable()
        assert len(texts[key].encode("utf-16-le")) <= 2 * limit
