import signal

import pytest
from support.project import Project

# A shell's background job ignores SIGINT, and so would the commands that these tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
