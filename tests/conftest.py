import signal
import uuid

import pytest
from support.project import Project
from support.sandboxed import sandbox  # noqa: F401

# A shell's background job ignores SIGINT, and so would the commands that these tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(autouse=True)
def logins(tmp_path_factory, monkeypatch):
    """The folder of stored logins, which is not the developer's own."""
    state = tmp_path_factory.getbasetemp() / f"state-{uuid.uuid4().hex}"
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    return state / "mcp-layers/logins"
