"""Internal. A progress bar on standard error, for the runs that turn out to be long."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dqgate.local.progress import CheckProgress
from dqgate.terminal import printable

_PATIENCE_SECONDS = 1.5


@contextmanager
def progress_bar() -> Iterator[CheckProgress | None]:
    """Gives None when nobody is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    progress, finished = CheckProgress(), threading.Event()
    painter = threading.Thread(target=_paint, args=(progress, finished), daemon=True)
    painter.start()
    try:
        yield progress
    finally:
        finished.set()
        painter.join()


def _paint(progress: CheckProgress, finished: threading.Event) -> None:
    if finished.wait(_PATIENCE_SECONDS):
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=100)
        while not finished.wait(0.1):
            bar.reset(task, completed=int(progress.percent() or 0), description=printable(progress.step))
