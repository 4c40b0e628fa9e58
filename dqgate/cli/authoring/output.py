"""Internal. What the commands put out besides their result: new files, and a progress bar."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dqgate.local.progress import CheckProgress
from dqgate.terminal import printable
from dqgate_runtime.errors import InputError

_PATIENCE_SECONDS = 1.5


def write_new_files(files: Mapping[Path, str], *, force: bool) -> None:
    """Writes none of them if any is in the way."""
    in_the_way = [str(path) for path in files if path.exists() or path.is_symlink()]
    if in_the_way and not force:
        raise InputError(
            f"Nothing was written, because this exists: {', '.join(in_the_way)}. --force replaces it."
        )
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")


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
