import os

import pytest


@pytest.fixture(autouse=True)
def only_on_request():
    if os.environ.get("INTEROP") != "1":
        pytest.skip("it installs and starts third-party servers: run `make interop`")
