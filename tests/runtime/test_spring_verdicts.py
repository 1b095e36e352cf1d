"""The Spring sample and its broken variants, as the repository configures them, on the host and in containers."""

import re
import shutil

import pytest
from runtime.backends import TARGETS, container, containers_of, copy_sample, needs_engine, needs_maven, toml


def configure(project, in_container):
    copy_sample("spring-ai", project.folder)
    shutil.copytree(TARGETS / "broken", project.folder / "broken")
    project.write("broken/layers/recording.json", (TARGETS.parent / "layers/recording.json").read_bytes())
    samples = (TARGETS.parent / "mcp-layers.toml").read_text("utf-8").replace('"targets/', '"../')
    text = (TARGETS / "broken/mcp-layers.toml").read_text("utf-8") + samples
    if in_container:
        # The first target fills Maven's cache and never starts a server. Only the host's network is sure to reach the repository.
        networks = iter(["host"])
        text = re.sub(r"(?m)^maven = .*", lambda line: f"{line[0]}\ncontainer = {toml(container(next(networks, None)))}", text)
    project.write("broken/mcp-layers.toml", text)


def assert_verdicts(ran):
    assert set(ran.target("spring").layers.values()) == {"passed"}, ran
    for name, layers, check, words in [
        ("spring-layer1-wrong-logic", ["failed", "blocked", "blocked"], "unit.tests-pass", "expected: .* but was: "),
        ("spring-layer2-no-provider", ["passed", "failed", "blocked"], "tools.some-offered", "ToolCallbackProvider"),
        ("spring-layer3-dotted-name", ["passed", "passed", "failed"], "schema.names", r"cities\.list"),
    ]:
        target = ran.target(name)
        assert (target.verdict, list(target.layers.values())) == ("failed", ["passed", *layers]), ran
        assert target.fails(check, saying=words) == target.cause


@needs_maven
@pytest.mark.long
def test_on_the_host(project):
    configure(project, in_container=False)
    assert_verdicts(project.check("--target", "spring*", cwd="broken"))


@needs_engine
def test_the_sample_passes_in_a_container(project):
    configure(project, in_container=True)
    # Its tests fill Maven's cache, on the host's network.
    names = ["--target", "spring-layer1-wrong-logic", "--target", "spring"]
    ran = project.check(*names, cwd="broken", JAVA_HOME=str(project.folder / "no-jdk"))
    assert (ran.target("spring-layer1-wrong-logic").layer, set(ran.target("spring").layers.values())) == ("layer1", {"passed"}), (
        ran
    )


@needs_engine
@pytest.mark.long
def test_in_containers_on_a_machine_without_a_jdk(project):
    configure(project, in_container=True)
    assert_verdicts(project.check("--target", "spring*", cwd="broken", JAVA_HOME=str(project.folder / "no-jdk")))
    assert containers_of(project.folder / "broken") == []
