"""On a screen, a line for each target that says what it is doing. The summary takes its place."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from mcp_layers.report.text import plain


@dataclass
class Line:
    total: int
    done: int = 0
    failed: bool = False
    doing: str = "waiting"
    began: float | None = None
    spinner: Spinner = field(default_factory=lambda: Spinner("line"))

    @property
    def running(self) -> bool:
        return self.began is not None and self.done < self.total


def is_a_screen(descriptor: int) -> bool:
    """Windows takes NUL for a terminal too, but only a screen has a size."""
    try:
        os.get_terminal_size(descriptor)
    except OSError:
        return False
    return os.environ.get("TERM") != "dumb"


class Board:
    def __init__(self, descriptor: int, lines: dict[str, Line]) -> None:
        """It shows `lines`, by their targets' names, as they change."""
        self._lines = lines
        self._size = os.get_terminal_size(descriptor)
        # A descriptor of its own, since pytest redirects the usual ones while a test runs.
        self._screen = os.fdopen(os.dup(descriptor), "w", errors="backslashreplace")
        self._console = Console(file=self._screen)
        self._live = Live(
            console=self._console, get_renderable=self._draw, transient=True, redirect_stdout=False, redirect_stderr=False
        )

    def start(self) -> None:
        self._live.start()
        # A run that is killed could not give it back.
        self._console.show_cursor()

    def stop(self) -> None:
        self._live.stop()
        self._screen.close()

    def _draw(self) -> Table:
        # Windows tells the size only of the standard descriptors, so there the first one stays.
        with suppress(OSError, ValueError):
            self._size = os.get_terminal_size(self._screen.fileno())
        columns, rows = self._size
        self._console.size = (columns or 80, rows or 24)
        lines = dict(self._lines)
        table = Table.grid(*(Column(no_wrap=True) for _ in range(3)), Column(no_wrap=True, ratio=1), padding=(0, 1), expand=True)
        for name, line in lines.items():
            if line.running or len(lines) < self._console.height - 1:
                table.add_row(*_cells(name, line))
        return table


def _cells(name: str, line: Line) -> tuple[Spinner | Text, Text, Text, Text]:
    title, count = Text(plain(name), "bold"), Text(f"{line.done}/{line.total}", "dim")
    if line.running and line.began is not None:
        return line.spinner, title, count, Text.assemble((f"{time.monotonic() - line.began:.0f} s  ", "dim"), plain(line.doing))
    # Only the summary may say "passed": the verdict needs the whole run.
    state = Text("did not pass", "red") if line.failed else Text("done" if line.done else line.doing, "dim")
    return Text(" "), title, count, state
