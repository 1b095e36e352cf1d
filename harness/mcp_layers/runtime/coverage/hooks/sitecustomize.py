"""Python runs this before a server that is being measured, and before any script that it starts, however old that Python is."""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))

if sys.version_info >= (3, 10) and "MCP_LAYERS_COVERAGE" in os.environ:
    import mcp_layers_lines  # type: ignore[import-not-found]

    mcp_layers_lines.start(os.environ["MCP_LAYERS_COVERAGE"])

# This file hides any other of its name, which must run all the same.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
_ours = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = _ours
