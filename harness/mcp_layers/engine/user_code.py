"""The rules under which the user's own tests, checks and fixtures are reported."""

from mcp_layers.engine.registry import rule
from mcp_layers.model.result import Rank

TEST_PASSES = rule("test.passes", "Your own tests of a layer pass.", rank=Rank.CONSEQUENCE)
TEST_RUNS = rule("test.runs", "Your own checks, and the fixtures of your tests, run without an exception.", blames_server=False)
TEST_LEFT_OUT = rule(
    "test.none-left-out",
    "No file with tests of a layer is left out by `testpaths`, or skipped as a whole.",
    severity="warning",
    blames_server=False,
)
FIXTURE = rule(
    "start.fixture", "The target's `fixture` runs, and gives what the target needs.", layer="setup", blames_server=False
)
MODEL_FIXTURE = rule("endpoint.fixture", "The `fixture` of [model] returns a model.", layer="layer3", blames_server=False)
