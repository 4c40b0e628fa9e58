"""Java's patterns mean the same in DuckDB, in Python, and in Java."""

import pytest

from dqgate.local import patterns
from dqgate.local.database import EvaluationError, open_database

pytestmark = pytest.mark.xdist_group("local-patterns")

# The pattern, what Java finds it in, and what it does not.
CASES = [
    (r"^\d+$", ["12", "12\n", "12\r\n"], ["١٢", "12\n\n", "1 2"]),
    (r"^\d+\z", ["12"], ["12\n"]),
    (r"^\w+$", ["a_1"], ["é"]),
    (r"(?U)^\w+$", ["é"], ["-"]),
    (r"^\s\S$", ["\x0ba"], ["\xa0a", "  "]),
    (r"^[\W\d]+$", ["é-1"], ["a"]),
    (r"^a.b$", ["a😀b"], ["a\rb", "a\u2028b"]),
    (r"(?s)^a.b$", ["a\nb"], ["ab"]),
    (r"(?m)^b$", ["a\nb\nc", "a\rb"], ["ab"]),
    (r"(?i)^straße-é$", ["STRAßE-é"], ["STRASSE-é", "straße-É"]),
    (r"(?iu)^é$", ["É"], ["e"]),
    (r"^(?i:a)b$", ["Ab"], ["AB"]),
    (r"(?x) a \  b  # a comment", ["a b"], ["ab"]),
    (r"\bcat\b", ["a cat", "«cat»"], ["cats", "écat"]),
    (r"^\p{Alpha}\p{Punct}\P{Digit}$", ["a[b"], ["é[b", "a[1"]),
    (r"^\p{Lu}\p{IsLatin}\pL$", ["Ééж"], ["ééж", "Éжж"]),
    (r"^\p{javaLowerCase}+\P{javaLetterOrDigit}\p{InGreek}$", ["aé-λ"], ["aÉ-λ", "aé1λ", "aé-l"]),
    (r"^\p{IsAlphabetic}\p{javaWhitespace}\uD83D\uDE00$", ["é\u2003😀"], ["é\xa0😀"]),
    (r"^[a-z&&[^aeiou]]+$", ["xyz"], ["xa"]),
    (r"^[a[0-9]]+$", ["a1"], ["a]"]),
    (r"^[]\w-.]+$", ["a-.]"], ["a,"]),
    (r"^\Q1+[\E\x41\u00e9\t$", ["1+[Aé\t"], ["11[Aé\t"]),
    (r"^(?<pair>..)\k<pair>\1$", ["ababab"], ["ababba"]),
    (r"^(?=.*\d)(?!.*x).{3}(?<!-)$", ["a1b"], ["abc", "a1x", "a1-"]),
    (r"^a++a|^(?>b+)b|^c{2}+$", ["cc"], ["aa", "bb"]),
    (r"^a{1001}$", ["a" * 1001], ["a" * 1000]),
]


@pytest.fixture(scope="module")
def db():
    with open_database() as db:
        yield db


@pytest.mark.parametrize(("pattern", "found", "not_found"), CASES, ids=[case[0] for case in CASES])
def test_both_engines_read_it_as_java_does(db, pattern, found, not_found):
    table = db.store_strings([*found, *not_found])
    test = patterns.Patterns(db).contains("value", table, pattern)
    assert sorted(db.each(f"SELECT value FROM {table} WHERE {test}")) == sorted(found)
    assert [value for value in (*found, *not_found) if patterns.finder(pattern)(value) is not None] == found


def test_everyday_patterns_stay_in_duckdb():
    for pattern in (r"[^@]+@[^@]+\.\w{2,}", r"^(?:\+?\d[\d\s-]*)$", r"\p{L}+|\S*?"):
        translation = patterns.for_re2(pattern)
        assert not translation.needs_backtracking
        assert not translation.ascii_only


@pytest.mark.parametrize(
    "pattern", ["(a", "a)", "[a", "a\\", r"\q", "(?P<n>a)", "a{,3}", "[z-a]", r"\p{Nope}"]
)
def test_what_java_refuses_is_refused(db, pattern):
    with pytest.raises(EvaluationError, match="not valid"):
        patterns.Patterns(db).contains("value", db.store_strings([]), pattern)


def test_endless_backtracking_is_cut_short(monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS_PER_VALUE", 0.01)
    with pytest.raises(EvaluationError, match="backtracks"):
        patterns.finder(r"^(?=a)(a|aa|a{3})+\1\1$")("a" * 500 + "b")
