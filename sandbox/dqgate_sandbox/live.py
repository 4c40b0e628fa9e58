"""A sandbox for use from a shell. It delivers events as they come, and reports in words."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dqgate.terminal import counted
from dqgate_runtime import names
from dqgate_sandbox import jars
from dqgate_sandbox.cloudformation.assembly import read_assembly
from dqgate_sandbox.errors import SandboxError
from dqgate_sandbox.glue.jobs import glue_version
from dqgate_sandbox.sandbox import Sandbox


class LiveSandbox(Sandbox):
    def __init__(self, assembly: Path) -> None:
        stacks = read_assembly(assembly)
        account = next((stack.account for stack in stacks if stack.account), None)
        super().__init__(
            account=account, region=next((stack.region for stack in stacks if stack.region), None)
        )
        self._cloud.scheduler.go_live()
        self._notices_shown = 0

    def deploy_aloud(self, assembly: Path) -> Iterator[str]:
        """Deploys an app, and says what it deployed and what it passed over."""
        cloud = self._cloud
        self.deploy(assembly)
        sizes = Counter(resource.stack for resource in cloud.stacks.resources())
        yield from (f"Deployed {stack}: {counted(size, 'resource')}." for stack, size in sizes.items())
        contracts = [gate["contract"] for _, gate in cloud.registrations(names.GATES_PATH)]
        yield f"Contracts: {', '.join(contracts) or 'none'}."
        alike = defaultdict(list)
        for resource, gap in cloud.gaps():
            alike[resource.type, gap].append(resource.construct_path)
        for (kind, gap), paths in alike.items():
            others = f" and {len(paths) - 1} more" if paths[1:] else ""
            yield f"Passed over {paths[0]}{others} ({kind}): {gap}."

    def start_spark(self) -> None:
        """Starts the Spark that the app's first job needs, so that its first run need not wait for it."""
        cloud = self._cloud
        versions = [glue_version(job.properties) for job in cloud.stacks.resources("AWS::Glue::Job")]
        release = jars.release_for(versions[0] if versions else jars.DEFAULT_GLUE_VERSION)
        jars.glue_jars(release)  # so that a download is seen, and its failure too

        def start() -> None:
            with suppress(SandboxError):  # the first run meets the same failure, and reports it
                cloud.spark.warm_up(release)

        threading.Thread(target=start, daemon=True).start()

    def settle_aloud(self) -> Iterator[str]:
        """Settles, and gives the notices and the failures since it last did."""
        failures = self._settle(sweep=True)
        notices, self._notices_shown = self.notices[self._notices_shown :], len(self.notices)
        yield from (f"{notice.subject}\n\n{notice.message}\n" for notice in notices)
        yield from (f"Failed: {failure.message}" for failure in failures)
        yield f"Settled, with {counted(len(notices), 'new notice')}."

    def put_aloud(self, contract: str, key: str, content: bytes) -> str:
        self.contract(contract).put(key, content)
        return f"Uploaded {key} to the source of {contract}."

    def variables(self, account: str | None, role: str | None) -> dict[str, str]:
        return self.environment(account, role=role)
