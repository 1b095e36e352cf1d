"""Windows runs a batch file, such as npx.cmd, through cmd.exe, which reads `&`, `%` and the like in its arguments as its own."""

import re
from collections.abc import Sequence

from mcp_layers.runtime.backend import Unavailable

# cmd.exe has no escape for a percent sign. This follows it with an empty slice of a variable, so that it can begin no name.
_PERCENT = "%%cd:~,%"
_PLAIN = re.compile(r"[\w#$*+\-./:?@\\]+")


def is_batch_file(program: str) -> bool:
    return program.lower().endswith((".cmd", ".bat"))


def command_line(command: Sequence[str]) -> str:
    """Return the line for cmd.exe with which each argument arrives whole."""
    program, *arguments = command
    if any("\n" in argument or "\r" in argument for argument in arguments):
        hint = "Put the value in `env`, or start the program that the batch file runs."
        raise Unavailable(f"{program} is a batch file, which cannot be given an argument with a line break", hint)
    # A batch file sees the quotes around its own arguments, so a plain word gets none.
    words = [argument if _PLAIN.fullmatch(argument) else _quoted(argument) for argument in arguments]
    return " ".join([_quoted(program), *words])


def _quoted(word: str) -> str:
    # The program at the end takes a backslash before a quote for an escape. To cmd.exe, a doubled quote changes nothing.
    word = re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""')
    return '"' + word.replace("%", _PERCENT) + '"'
