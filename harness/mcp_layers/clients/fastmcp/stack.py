"""Which of the two stacks is installed. Importing one takes seconds, so it is left until it is needed."""

import threading
from functools import cache
from importlib import import_module, metadata
from typing import Literal

from mcp_layers.clients.base import Unusable

Part = Literal["clients.fastmcp.sdk", "agent.loop", "agent.endpoint"]
"""Our modules that import a heavy library: fastmcp, LangChain, and LangChain's OpenAI client."""

INSTALL_NEW = "pip install -U 'fastmcp>=4' (without the [adapters] extra)"
INSTALL_OLD = "pip install 'pytest-mcp-layers[adapters]'"

# Two threads that import the same libraries can meet half-made modules.
_importing = threading.Lock()


@cache
def version(distribution: str) -> tuple[int, ...]:
    """Empty if it is not installed."""
    try:
        return tuple(int(number) for number in metadata.version(distribution).split(".")[:3] if number.isdecimal())
    except metadata.PackageNotFoundError:
        return ()


def is_new() -> bool:
    """fastmcp 4 with langchain.mcp, as opposed to fastmcp 3 with langchain-mcp-adapters."""
    return version("fastmcp") >= (4,)


def load(part: Part) -> None:
    """After this, the part can be imported at no cost. Raise Unusable."""
    if part == "agent.loop" and not is_new() and version("langchain-mcp-adapters") < (0, 3, 2):
        raise Unusable(f"fastmcp 3 needs langchain-mcp-adapters 0.3.2 or newer: {INSTALL_OLD}")
    try:
        with _importing:
            import_module(f"mcp_layers.{part}")
    except (ImportError, AttributeError) as error:
        raise Unusable(f"the installed libraries do not work together: {INSTALL_NEW if is_new() else INSTALL_OLD}") from error
