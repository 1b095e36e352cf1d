import pytest
from support.inside import judge
from support.project import TESTS

BUILDS = ["{python}", "-c", ""]


def set_up(project, **settings):
    settings = {"command": ["{python}", "server.py"], "env": {"PYTHONPATH": str(TESTS)}} | settings
    return judge(None, "handshake.completes", options={"folder": project.folder}, **settings)


def test_a_server_that_builds_and_starts_passes_setup(project):
    project.server()
    set_up(project, build=BUILDS).passes("build.succeeds", "build.possible", "start.possible")


def test_a_compile_error_is_the_servers_fault_even_if_it_is_optional(project):
    project.write("server.py", "def (")
    judged = set_up(project, build=["{python}", "-m", "py_compile", "server.py"], optional=True)
    judged.fails("build.succeeds", saying="SyntaxError")
    assert (judged.verdict, judged.layer) == ("failed", "setup")


def test_a_missing_program_is_not_the_servers_fault(project):
    building, starting = set_up(project, build=["no-such-compiler"]), set_up(project, command=["no-such-server"])
    building.fails("build.possible", saying="no-such-compiler was not found")
    starting.fails("start.possible", saying="no-such-server was not found")
    assert building.verdict == starting.verdict == "error"


@pytest.mark.parametrize("key", ["build", "command"])
@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("pyenv: uv: command not found\n\nThe `uv' command exists in these Python versions:", "error"),
        ("pyenv: version `3.99' is not installed (set by /shop/.python-version)", "error"),
        ("/usr/bin/env: 'node': No such file or directory", "error"),
        ("open .env: No such file or directory", "failed"),
        (".env: line 3: secret: command not found", "failed"),
    ],
)
def test_a_launcher_that_finds_no_program_is_not_the_servers_fault(project, key, said, verdict):
    judged = set_up(project, **{key: ["{python}", "-c", "import sys; sys.exit(sys.argv[1])", said]})
    assert judged.verdict == verdict


def test_a_java_that_is_too_old_is_not_the_servers_fault(project):
    said = (
        "java.lang.UnsupportedClassVersionError: App has been compiled by a more recent version of the Java Runtime (class file "
        "version 69.0), this version of the Java Runtime only recognizes class file versions up to 61.0"
    )
    judged = set_up(project, command=["{python}", "-c", "import sys; sys.exit(sys.argv[1])", said])
    judged.fails("start.possible", saying="needs Java 25, and this is Java 17")


@pytest.mark.parametrize("key", ["build", "command"])
def test_an_optional_target_without_its_program_is_not_run(project, key):
    judged = set_up(project, optional=True, **{key: ["no-such-program"]})
    assert (judged.verdict, "Install no-such-program" in judged.facts.unavailable) == ("not_run", True)
