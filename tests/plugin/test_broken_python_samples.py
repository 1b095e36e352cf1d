import pytest
from support.project import ROOT

LAYERS = ["layer1", "layer2", "layer3"]


@pytest.mark.parametrize(
    ("name", "check", "saying"),
    [
        pytest.param("python-layer1-wrong-logic", "unit.tests-pass", "multipl", marks=pytest.mark.long),
        pytest.param("python-layer2-missing-tool", "tools.expected-offered", "getCityInfo", marks=pytest.mark.long),
        pytest.param("python-layer2-stdout-noise", "stdio.stdout-is-protocol", "stdout", marks=pytest.mark.long),
        pytest.param("python-layer3-dotted-name", "schema.names", r"cities\.list", marks=pytest.mark.stack),
    ],
)
@pytest.mark.long
def test_each_is_blamed_on_the_layer_in_its_name(project, name, check, saying):
    ran = project.check("--config", ROOT / "targets/broken/mcp-layers.toml", "--target", name)
    target, at = ran.target(name), LAYERS.index(name.split("-")[1])
    assert (ran.status, target.verdict, target.layer) == (1, "failed", LAYERS[at]), ran
    assert [target.layers[layer] for layer in LAYERS] == ["passed"] * at + ["failed"] + ["blocked"] * (2 - at)
    assert target.fails(check, saying) == target.cause
