"""A small contract with a rule of every sort, and batches that break one sort each."""

import re
from collections import Counter

from dqgate import Column, Rule
from tests.support.apps import contract

HEADER = "id,amount,note"
NOT_NEGATIVE = 'ColumnValues "amount" >= 0'
SMALL_MEAN = 'Mean "amount" < 1000'
HAS_NOTE = 'IsComplete "note"'
HAS_ID = 'IsComplete "id"'
DECLARED = {"id": Column(type="long"), "amount": Column(type="double"), "note": Column(type="string")}
"""Every column of `HEADER`, so that even a first batch that is refused gets a branch."""


def orders(on_failure, *more_rules, **keys):
    columns = {"id": Column(type="long"), "amount": Column(type="double")}
    rules = [NOT_NEGATIVE, SMALL_MEAN, Rule(HAS_NOTE, severity="warn"), Rule(HAS_ID, severity="critical")]
    keys = {"version": "1.2.0", "columns": columns, "rules": [*rules, *more_rules], **keys}
    if on_failure == "quarantine":
        keys.setdefault("max_quarantined", 1)  # these batches are too small for a share to mean much
    return contract(on_failure=on_failure, **keys)


def typed(on_failure, **keys):
    """Only the job's own checks, which need no engine. `mistyped` rows break them."""
    return orders(on_failure, **{"rules": [], **keys})


def csv(*lines, header=HEADER):
    return "\n".join((header, *lines, ""))


def good(*ids):
    return [f"{number},10,ok" for number in ids]


def bad(*ids):
    return [f"{number},-4711.5,private" for number in ids]


def mistyped(*ids):
    return [f"{number},much,private" for number in ids]


def mended(*ids):
    """The `mistyped` rows, changed only in the column that broke a rule."""
    return [f"{number},10,private" for number in ids]


def writes(call):
    """Whether the call is one of a run's steps: it changes what the next run or a reader will see."""
    service, operation, parameters = call
    if service == "s3" and operation in ("PutObject", "DeleteObject"):
        # Iceberg's files, and Hadoop's temporary ones, are nothing until a later call commits them.
        return not any(
            part in parameters["Key"] for part in ("/data/", "/metadata/", "/_temporary", "/errors/")
        )
    return operation in ("CreateTable", "UpdateTable", "TransactWriteItems")


def writing(name):
    """Picks out a write to the object whose key, or the table whose name, ends so."""
    return lambda call: (
        writes(call) and (call[2].get("Key") or call[2].get("TableInput", {}).get("Name", "")).endswith(name)
    )


def after(is_earlier, skipping=0):
    """Picks out the write that follows another, or a later one."""
    counted = []

    def is_wanted(call):
        if writes(call) and (counted or is_earlier(call)):
            counted.append(call)
        return len(counted) > skipping + 1

    return is_wanted


def a_new_step(known):
    """Picks out the first write that is not in `known`, by its subject and by how often the run has made it."""
    made = Counter()

    def is_wanted(call):
        if not writes(call):
            return False
        subject = call[2].get("Key") or call[2].get("TableInput", {}).get("Name", "")
        write = call[1], re.sub(r"batches/.*", "batches/", subject)
        made[write] += 1
        is_new = (write, made[write]) not in known
        known.add((write, made[write]))
        return is_new

    return is_wanted
