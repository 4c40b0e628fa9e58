"""Stands in for Glue: real Spark, Iceberg and Deequ, against the sandbox's services on the loopback interface."""
