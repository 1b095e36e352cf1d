"""What a process writes for people to read, and the line in it that tells what went wrong."""


class Log:
    """Keeps the end of a stream. A mark is a position in it, which stays valid when older text is dropped."""

    def write(self, data: bytes) -> None: ...

    def mark(self) -> int: ...

    def since(self, mark: int = 0) -> str: ...


def telling_line(log: str) -> str:
    """The root cause in a log: the innermost exception or the compiler's error, or else its last line."""


def error_line(log: str) -> str:
    """Like telling_line, but empty if nothing in the log looks like an error."""
