"""Looking through a project's files."""

import json
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mcp_layers.cli.init.draft import Refused
from mcp_layers.config.mistakes import syntax_hint
from mcp_layers.runtime.fingerprint import files_under

_NOT_SOURCE = {"node_modules", "target", "build", "dist", "out", "vendor", "site-packages", "examples", "docs"}
_DEEPEST = 5

HOME = "${USERPROFILE}" if os.name == "nt" else "${HOME}"


def files_in(folder: Path, *suffixes: str, manifest: str = "") -> list[Path]:
    """The project's own, the shallowest first. A folder that holds a `manifest` is another project."""

    def foreign(inner: Path) -> bool:
        other = any((inner / sign).exists() for sign in ("pyvenv.cfg", "conda-meta", manifest) if sign)
        return inner.name in _NOT_SOURCE or inner.name[0] == "." or other or len(inner.parts) - len(folder.parts) > _DEEPEST

    found = (file for file in files_under(folder, foreign) if file.name.endswith(suffixes) and file.is_file())
    return sorted(found, key=lambda file: (len(file.parts), file))


def read(path: Path) -> str:
    """Empty if there is no such file."""
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def read_data(path: Path) -> dict[str, Any]:
    """TOML, or a JSON object with the comments and trailing commas that editors allow."""
    import json5

    form = "TOML" if ".toml" in path.name.lower() else "JSON"
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
        try:
            found = tomllib.loads(text) if form == "TOML" else json.loads(text)
        except json.JSONDecodeError:
            found = json5.loads(text)  # Far slower, and Claude's own file has megabytes.
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise Refused(f"{path} is not UTF-8, at line {line}: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise Refused(f"{path} is not TOML: {error}.{syntax_hint(text, str(error))}") from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"{path} is not {form}: {str(error).replace('<string>:', 'line ')}") from None
    if not isinstance(found, dict):
        raise Refused(f"{path} is not a JSON object")
    return found


def with_home(word: str) -> str:
    """We start servers without a shell, so nothing else would expand a ~."""
    return re.sub(r"^([\w.-]+=)?~(?=$|[/\\])", lambda match: (match[1] or "") + HOME, word)


def relative(path: Path, start: Path) -> str:
    related = path.is_relative_to(start) or start.is_relative_to(path)
    return Path(os.path.relpath(path, start) if related else path).as_posix()


def likeliest(names: Iterable[str]) -> str | None:
    """The one that sounds most like a server, or else the first."""
    return max(names, key=lambda name: ("server" in name.lower()) + ("mcp" in name.lower()), default=None)
