"""A real model's conversations, saved to a file that a person can review, to be replayed without the model."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, ValidationError

from mcp_layers.model.result import Record, Turn
from mcp_layers.runtime.saving import replace_file

FORMAT = 1


class BadRecording(Exception):
    """Its text completes a sentence about the file."""


class Entry(Record):
    model_config = ConfigDict(extra="forbid")

    target: str
    model: str
    system: str = ""
    prompt: str
    tools: dict[str, str]
    """A digest of what the model was told about each."""
    trials: list[list[Turn]]
    """The model's replies, and the results that it was shown."""

    def asks_the_same(self, other: "Entry") -> bool:
        return (self.prompt, self.system) == (other.prompt, other.system)


class Recording(Record):
    model_config = ConfigDict(extra="forbid")

    format: int
    conversations: list[Entry]


def digest(tool: dict[str, Any]) -> str:
    told = json.dumps([tool.get("description"), tool.get("inputSchema")], sort_keys=True)
    return hashlib.sha256(told.encode()).hexdigest()[:12]


def read(path: Path) -> list[Entry]:
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
            raise BadRecording(f"has format {json.dumps(content['format'])}, and this version reads format {FORMAT}")
        return Recording.model_validate(content).conversations
    except FileNotFoundError:
        raise BadRecording("does not exist") from None
    except OSError as error:
        raise BadRecording(f"cannot be read: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise BadRecording(f"is not a recording: /{'/'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise BadRecording(f"is not JSON: {error}") from None


def write(path: Path, entries: list[Entry]) -> None:
    """In an order that does not depend on the run's, and whole or not at all."""
    ordered = sorted(entries, key=lambda entry: (entry.target, entry.prompt, entry.system, sorted(entry.tools.items())))
    content = Recording(format=FORMAT, conversations=ordered).model_dump(exclude_defaults=True)
    try:
        replace_file(path, json.dumps(content, ensure_ascii=False, indent=2).encode("utf-8", "backslashreplace") + b"\n")
    except OSError as error:
        raise BadRecording(f"cannot be written: {error.strerror}") from None
