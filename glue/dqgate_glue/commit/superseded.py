"""Finds the held rows that need no holding any more, because a later batch has them too.

Only a person may delete the only copy of a row. So where the rows leave any doubt, the held one stays.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from dqgate_glue.frames import FAILED_RULES, MALFORMED, SOURCE_FILE, note
from dqgate_glue.matching import digest, flag_recurring, is_complete, unread_texts
from dqgate_glue.tables.holding import filled_columns
from dqgate_glue.tables.row_tables import BATCH_ID
from dqgate_glue.tables.schema_alignment import texts_alike

GOES = "dqgate_goes"
"""True in a held row that is superseded. Each function here sets it in more of them."""
_SAME, _SIMILAR, _KEY = "dqgate_same", "dqgate_similar", "dqgate_key"


def sent_again(old: DataFrame, new: DataFrame, resent: Collection[str]) -> DataFrame:
    """Flags the rows that new files bring again, as they were or mended. `resent` names those that were overwritten.

    The next `latest.csv` is a new version as well. So a bad row counts as mended only if every row of its file comes
    again: the good ones as they were, and the bad ones in the columns that broke no rule. A producer's rerun can give
    files other names, but two files can also have equal rows. So across names, all of a file's good rows must come.
    """
    _, filled = filled_columns(old)
    rules = " ".join(text for (text,) in old.select(F.explode(FAILED_RULES)).distinct().collect()).lower()
    sound = [name for name in filled if f'"{name.lower()}"' not in rules]
    # A transform can have dropped the file's name on either side.
    named = old.select(SOURCE_FILE).intersect(new.select(SOURCE_FILE)).collect()
    name = F.when(F.col(SOURCE_FILE).isin([uri for (uri,) in named if uri in resent]), F.col(SOURCE_FILE))
    sound_values = texts_alike(old, new, sound)

    def similar(rows: DataFrame) -> Column:
        return F.when(
            note(rows, MALFORMED).isNull() & F.lit(bool(sound)), digest([name, *sound_values(rows)])
        )

    flagged = flag_recurring(old, new, _SAME, _identical(texts_alike(old, new, filled), name))
    flagged = flag_recurring(flagged, new, _SIMILAR, similar, F.col(_SAME).desc())
    of_file, is_same = Window.partitionBy(BATCH_ID, SOURCE_FILE), F.col(_SAME)
    is_bad = (F.size(FAILED_RULES) > 0) | F.col(MALFORMED).isNotNull()
    is_mended = is_bad & F.col(_SIMILAR)
    is_rerun = F.min(is_same | is_bad).over(of_file) & F.max(is_same).over(of_file)
    is_successor = name.isNotNull() | F.col(SOURCE_FILE).isNull() | is_rerun
    is_explained = F.col(GOES) | is_same | is_mended | F.col(MALFORMED).isNotNull()
    is_correction = F.min(is_explained).over(of_file)
    goes = is_successor & (is_same | (is_mended & is_correction))
    return flagged.withColumn(GOES, F.col(GOES) | goes).drop(_SAME, _SIMILAR)


def replaced_by_key(old: DataFrame, landing: DataFrame, key: Sequence[str]) -> DataFrame:
    """Flags the rows whose key lands from another version of their file."""
    key_values = texts_alike(old, landing, key)

    def key_in_file(rows: DataFrame) -> Column:
        values = [F.col(SOURCE_FILE), *key_values(rows)]
        return F.when(is_complete(values), digest(values))

    keys = landing.select(key_in_file(landing).alias(_KEY)).distinct()
    joined = old.join(keys, key_in_file(old) == F.col(_KEY), "left")
    return joined.withColumn(GOES, F.col(GOES) | F.col(_KEY).isNotNull()).drop(_KEY)


def in_target(old: DataFrame, landed: DataFrame) -> DataFrame:
    """Flags the rows that had landed already. The copy of a table that is read whole has those too."""
    flagged = flag_recurring(old, landed, _SAME, _identical(texts_alike(old, landed, filled_columns(old)[1])))
    return flagged.withColumn(GOES, F.col(GOES) | F.col(_SAME)).drop(_SAME)


def _identical(values: Callable[[DataFrame], list[Column]], *more: Column) -> Callable[[DataFrame], Column]:
    return lambda rows: digest([*more, *values(rows), *unread_texts(rows)])
