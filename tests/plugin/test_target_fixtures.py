import pytest

SERVER = """
def run_echo(self, words):
    import os
    return text(open(os.environ["STORE"]).read())
"""
TARGET = """
fixture = "store"
env = { STORE = "${STORE}" }
calls = [{ tool = "echo", arguments = { words = "" }, equals = "up" }]
"""
ITEMS = "-k", "handshake.completes or calls.declared"


def run_with(project, fixture, scope="function"):
    project.server(SERVER)
    project.configure(TARGET)
    project.write("conftest.py", f"import pathlib, pytest\n@pytest.fixture(scope={scope!r})\ndef store():\n    {fixture}")
    return project.check(*ITEMS)


@pytest.mark.parametrize("scope", ["function", "module", "session"])
def test_it_lasts_as_long_as_the_server(project, scope):
    fixture = "file = pathlib.Path('state'); file.write_text('up'); yield {'STORE': file}; file.write_text('down')"
    ran = run_with(project, fixture, scope)
    ran.target().passes("start.fixture", "calls.declared")
    assert (ran.status, (project.folder / "state").read_text()) == (0, "down"), ran


@pytest.mark.parametrize(
    ("fixture", "saying"),
    [
        ("raise OSError('no database')", "OSError: no database"),
        ("pytest.skip('no engine')", "no engine"),
        ("return 'a url'", "gives a str"),
        ("return {}", r"\$\{STORE\}, which is not set"),
        ("pathlib.Path('state').write_text('up'); yield {'STORE': 'state'}; raise OSError('stuck')", "teardown"),
    ],
)
def test_its_failure_does_not_blame_the_server(project, fixture, saying):
    ran = run_with(project, fixture)
    ran.target().fails("start.fixture", saying)
    assert (ran.status, ran.target().verdict, ran.target().layer) == (1, "error", "setup"), ran


def test_its_values_reach_the_declared_calls_and_reads(project):
    project.server()
    project.configure("""
        fixture = "store"
        calls = [{ tool = "echo", arguments = { words = "${WORD}" }, equals = "tea" }]
        reads = [{ uri = "notes://${NOTE}", contains = "milk" }]
    """)
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef store(): return {'WORD': 'tea', 'NOTE': 'first'}")
    project.check("-k", "declared").target().passes("calls.declared", "resources.declared")


@pytest.mark.parametrize(("env", "equals"), [('{ DATA = "{tmp}" }', "same"), ("{}", "{tmp}")])
def test_a_call_can_name_tmp_if_the_server_is_given_it(project, env, equals):
    project.server("""
        def run_echo(self, words):
            import os
            return text("same" if words == os.environ.get("DATA") and os.path.isdir(words) else words)
    """)
    project.configure(f'env = {env}\ncalls = [{{ tool = "echo", arguments = {{ words = "{{tmp}}" }}, equals = "{equals}" }}]')
    project.check("-k", "calls").target().passes("calls.declared", "calls.every-revision", "client.calls")
