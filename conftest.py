"""What the suites in layers/ share. The plugin itself needs nothing here."""

import importlib.util
from pathlib import Path

import pytest

# These have configurations and tests of their own.
collect_ignore = ["examples", "targets"]


@pytest.fixture(scope="session")
def logic():
    """The Python sample's logic, without its server."""
    spec = importlib.util.spec_from_file_location("logic", Path(__file__).parent / "targets/python/logic.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
