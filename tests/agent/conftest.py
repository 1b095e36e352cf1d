import pytest
from mock_endpoint import Endpoint


@pytest.fixture
def endpoint():
    started = Endpoint()
    yield started
    started.close()
