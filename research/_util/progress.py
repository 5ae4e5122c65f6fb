"""Progress messages and the status line of a running flow. All of them go to stderr."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from research._util.text import printable

journal = logging.getLogger("research.progress")
"""The logger that also receives each message. Flows forward it to the Prefect UI."""
journal.setLevel(logging.INFO)
journal.propagate = False


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Fall silent where Rich would exit, so that a flow continues when nobody reads its progress."""
        self.quiet = True


_console = _Console(stderr=True, markup=False, highlight=False, emoji=False)
_SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    message = printable(message)
    with suppress(OSError):  # A log can be on a full disk.
        _console.print(message, soft_wrap=True)
    journal.info("%s", message)


@contextmanager
def activity() -> Iterator[Callable[[str], None]]:
    """Yield a function that sets the status line. A terminal updates it in place, and a log prints it at times."""
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    live = _console.is_terminal
    # Redrawing takes CPU time from the runs being timed, so it is rare.
    with Progress(*columns, console=_console, transient=True, refresh_per_second=3, disable=not live) as bar:
        task = bar.add_task("")
        last = time.monotonic()

        def update(status: str) -> None:
            nonlocal last
            bar.update(task, description=printable(status))
            if not live and time.monotonic() - last > _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                say(status)

        yield update
