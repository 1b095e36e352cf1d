"""Who is to blame for a program that is not there."""

import pytest
from runtime.backends import write
from support.inside import judge

PYPROJECT = '[project]\nname = "Shop_MCP"\n'
DECLARING = PYPROJECT + 'scripts = { serve-the-shop = "shop:main" }\n'
BUILD = ["{python}", "-c", "import os; os.makedirs('env/bin', exist_ok=True)"]


@pytest.mark.parametrize(
    ("files", "settings", "saying"),
    [
        ({"pyproject.toml": PYPROJECT}, {"command": ["shop-mcp"]}, "Shop_MCP has no console script shop-mcp"),
        ({"pyproject.toml": DECLARING}, {"command": [".venv/bin/shop-mcp-server"]}, "has serve-the-shop"),
        ({"pyproject.toml": DECLARING}, {"command": ["serve-the-shops"]}, "has serve-the-shop"),
        ({"package.json": '{"name": "@a/shop-mcp"}'}, {"command": ["shop-mcp"]}, "`bin` in package.json has none"),
        ({}, {"command": ["env/bin/anything"], "build": BUILD}, "made no program anything"),
        ({"pyproject.toml": DECLARING}, {"command": ["serve-the-shop"]}, None),
        ({"pyproject.toml": PYPROJECT}, {"command": ["no-such-runtime"], "build": BUILD}, None),
        ({"pyproject.toml": PYPROJECT}, {"command": [".venv/bin/python"], "build": BUILD}, None),
        ({"pyproject.toml": PYPROJECT + 'dynamic = ["scripts"]'}, {"command": ["shop-mcp"]}, None),
        ({"pyproject.toml": "[project", "package.json": "[]"}, {"command": ["shop-mcp"]}, None),
    ],
)
def test_only_what_the_machine_lacks_spares_an_optional_target(tmp_path, files, settings, saying):
    write(tmp_path, files)
    judged = judge(None, "handshake.completes", options={"folder": tmp_path}, optional=True, **settings)
    assert (judged.verdict, judged.layer) == (("failed", "setup") if saying else ("not_run", None)), judged
    if saying:
        judged.fails("build.succeeds", saying)
