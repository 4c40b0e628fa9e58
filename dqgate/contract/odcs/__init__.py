"""Reads and writes the Open Data Contract Standard, version 3.

`translation.translate` turns one table into the document of a contract file, so that both kinds of file are
checked and compiled by the same code. `writer.to_odcs` goes the other way.
"""
