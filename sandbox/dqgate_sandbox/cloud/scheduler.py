"""Does the sandbox's work on one thread, in a fixed order, so that a test has the same outcome each time.

State machines go first, then events, then Glue runs. Events wait until someone asks for their delivery.
"""

from __future__ import annotations

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dqgate_sandbox.errors import SandboxError

Task = Callable[[], object]

_MOST_EVENTS = 20_000


class Scheduler:
    """The queues of pending events and Glue runs, and the thread that works them off."""

    def __init__(self) -> None:
        self.step_machines: Callable[[], float | None] = lambda: None
        """Takes each execution as far as it can go, and returns when the first of them next has to wake."""
        self.next_timer: float | None = None
        self.changes = 0
        """Goes up when a state that is waiting to retry should try at once, rather than hold up the test."""
        self._changed = threading.Condition()
        self._events: deque[Task] = deque()
        self._runs: deque[Task] = deque()
        self._error: Exception | None = None
        self._deliveries_left = 0.0
        self._machines_can_move = self._is_working = self._is_live = self._is_closed = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add_event(self, delivery: Task) -> None:
        with self._changed:
            self._events.append(delivery)
            self._changed.notify_all()

    def add_run(self, run: Task) -> None:
        with self._changed:
            self._runs.append(run)
            self._changed.notify_all()

    def wake_machines(self, *, retry: bool = False) -> None:
        with self._changed:
            self.changes += retry
            self._machines_can_move = True
            self._changed.notify_all()

    @contextmanager
    def deploying(self, *, then_deliver: bool) -> Iterator[None]:
        """Holds events back while stacks change. `then_deliver` delivers those that came, and no earlier ones."""
        with self._changed:
            held, self._deliveries_left = len(self._events), 0
        try:
            yield
        finally:
            if self._is_live:
                self.go_live()
        with self._changed:
            while then_deliver and len(self._events) > held and not self._is_live:
                self._runs.append(self._events[held])
                del self._events[held]
        self.finish()

    def go_live(self) -> None:
        """From here on, delivers each event as it comes."""
        with self._changed:
            self._is_live, self._deliveries_left = True, float("inf")
            self._changed.notify_all()

    def finish(self, *, with_events: bool = False) -> bool:
        """Waits until only timers are left, and held events unless `with_events`. Returns whether there was work."""
        with self._changed:
            if with_events and not self._is_live:
                self._deliveries_left = _MOST_EVENTS
            had_work = not self._is_idle()
            try:
                self._changed.notify_all()
                self._changed.wait_for(self._is_idle)
            finally:
                if not self._is_live:
                    self._deliveries_left = 0
            error, self._error = self._error, None
            if with_events and self._events:
                error = SandboxError(
                    f"Events keep causing more events. The sandbox stopped after {_MOST_EVENTS:,}."
                )
        if error:
            raise error
        return had_work

    def stop(self, interrupt: Task) -> None:
        """Ends the thread. `interrupt` is called for as long as a task keeps it busy."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._thread.join(0.1)
        while self._thread.is_alive():
            interrupt()
            self._thread.join(0.1)

    def _is_idle(self) -> bool:
        has_events = bool(self._events and self._deliveries_left)
        return self._is_closed or not (
            self._is_working or self._machines_can_move or has_events or self._runs
        )

    def _next_task(self) -> Task | None:
        with self._changed:
            self._is_working = False
            while not self._is_closed:
                if self.next_timer is not None and self.next_timer <= time.time():
                    self._machines_can_move = True
                if not self._is_idle():
                    self._is_working = True
                    if self._machines_can_move:
                        self._machines_can_move, self.next_timer = False, None
                        return self._step
                    if self._events and self._deliveries_left:
                        self._deliveries_left -= 1
                        return self._events.popleft()
                    return self._runs.popleft()
                self._changed.notify_all()
                self._changed.wait(None if self.next_timer is None else self.next_timer - time.time())
            return None

    def _step(self) -> None:
        self.next_timer = self.step_machines()

    def _work(self) -> None:
        while task := self._next_task():
            try:
                task()
            except Exception as error:
                self._error = self._error or error
                if self._is_live and not self._is_closed:  # no caller is waiting to be told
                    traceback.print_exc()
