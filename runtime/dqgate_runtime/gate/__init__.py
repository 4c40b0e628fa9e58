"""A contract's gate. Start with `record`, which is what is stored, and `status`, which says how that reads.

- Pure changes of a record: `transitions`, `holds`, `rollbacks`.
- Storing them: `gate`, `table`, `history`, `format_1`.
- Finding and asking gates: `registry`, `chain`, `client`, `sharing`, `executions`.
- Renames: `markers`, `migration`.
"""
