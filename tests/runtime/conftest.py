import pytest
import pytest_asyncio
from mcp_layers.model.settings import Target
from mcp_layers.runtime.backend import Workspace
from mcp_layers.runtime.kinds import backend_for


@pytest.fixture
def progress():
    return []


@pytest_asyncio.fixture
async def backend(tmp_path, progress):
    """Makes a backend from a target's settings. Each is in a later run, unless it is given another's `workspace`."""
    made = []

    def make(*, workspace=None, with_unit_tests=True, **settings):
        for earlier in [] if workspace else made:
            earlier.let_others_build()
        workspace = workspace or Workspace(tmp_path, progress.append)
        made.append(backend_for(Target(**settings), workspace, with_unit_tests=with_unit_tests))
        return made[-1]

    yield make
    for each in made:
        await each.close()
