"""The same operator, gatekeeper and oracle, with an Iceberg table for the source. Its producer only adds rows."""

from tests.job.histories import History


class TableHistory(History):
    def __init__(self, pipeline, options, chance, folder):
        super().__init__(pipeline, options, chance, folder)
        source = pipeline.other_table
        self.source = pipeline.row_tables().catalog.table(source.database, source.table)
        columns = "id long, version long, op string, amount string, note string"
        pipeline.glue.spark.sql(
            f"CREATE TABLE {self.source.sql_name} ({columns}) USING iceberg LOCATION '{pipeline.source_uri}t'"
        )
        pipeline.redeploy(source=source)

    def events(self):
        return [
            self.compact,
            self.drop_the_target,
            self.roll_back,
            self.roll_back_and_release,
            self.redeploy,
            self.release,
            self.discard,
            self.replay,
        ]

    def arrive(self):
        rows = self._new_rows()
        values = [(row["id"], row["version"], row["op"], row["amount"], row["note"]) for row in rows]
        self.pipeline.glue.spark.sql(
            f"INSERT INTO {self.source.sql_name} VALUES {', '.join(map(str, values))}"
        )
        self.oracle.sent += rows
        self.story.append(values)

    def compact(self):
        # After a drop, discarded rows can be left out only while they have files of their own.
        if "discarded" not in self.story:
            self.source.compact({})
            self.story.append("compacted")

    def discard(self):
        """Drops all that waits, once a run has refused it."""
        if "compacted" in self.story or self.run(may_die=False) or not self.pipeline.own("refused.json"):
            return
        self.command("discard")
        self.story.append("discarded")
        stored = self._notes("target") | self._notes("quarantine")
        self.oracle.sent = [row for row in self.oracle.sent if row["note"] in stored]
