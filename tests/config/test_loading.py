import json
import tomllib

import jsonschema
import pytest
from mcp_layers.config.lines import lines_of
from mcp_layers.config.load import from_file
from mcp_layers.config.mistakes import BadConfig
from support.project import ROOT

HEAD = '[targets.calc]\ncommand = ["server"]\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        (tmp_path / "mcp-layers.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return from_file(tmp_path / "mcp-layers.toml")

    return load


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "timout = 3", "targets.calc.timout is not a known key. Did you mean timeout?"),
        ('[target.calc]\ncommand = ["x"]', "target is not a known key. Did you mean targets?"),
        ('[targets.calc]\ncomand = ["x"]', "targets.calc.comand is not a known key. Did you mean command?"),
        (
            HEAD + '[[targets.calc.calls]]\ntool = "a"\n[[targets.calc.calls]]\ntol = "a"',
            "calls[2].tol is not a known key. Did you mean tool?",
        ),
        (HEAD + '[[targets.calc.calls]]\ntool = "a"\njsn = 1', "Did you mean json?"),
        (HEAD + "[[targets.calc.calls]]\nequals = 1", "targets.calc.calls[1].tool is missing"),
        (HEAD + '[targets.calc.calls]\ntool = "a"', "Write [[targets.calc.calls]], with two brackets"),
        (HEAD + '[targets.calc.unit]\ncommand = ["t"]\ntools = []', "It belongs in [targets.calc], above"),
        (HEAD + '[[targets.calc.calls]]\ntool = "a"\nargs = {}', "Did you mean arguments? If not, it belongs in [targets.calc]"),
        (HEAD + '[[targets.shop.calls]]\ntool = "a"', "If its calls are meant for another target (calc)"),
        (HEAD + 'container = { imag = "x" }', "container.imag is not a known key. Did you mean image?"),
        (
            HEAD + '[[targets.calc.scenarios]]\nprompt = "p"\nsequence = [{ tol = "a" }]',
            "sequence[1].tol is not a known key. Did you mean tool?",
        ),
        (HEAD + 'transport = "htp"', 'transport cannot be "htp". Did you mean http?'),
        (HEAD + 'providers = { opnai = "off" }', "Did you mean openai?"),
        (HEAD + 'severity = { "a.b" = "warn" }', "Did you mean warning?"),
        (HEAD + 'timeout = "3"', "timeout must be a number, and is a string"),
        (HEAD + "timeout = 0", "timeout must be greater than 0"),
        (HEAD + "timeout = nan", "timeout must be a finite number"),
        (HEAD + "env = { PORT = 80 }", "env.PORT must be a string, and is a number. Put it in quotes"),
        (HEAD + 'url = "localhost:80/mcp"', "url must start with http://"),
        (HEAD + 'error_pattern = "("', "error_pattern is not a regular expression"),
        (HEAD + '[[targets.calc.calls]]\ntool = "a"\ncontains = ""', "contains must not be empty"),
        ('[targets.calc]\ncommand = "python server.py"', "Give each word by itself"),
        ("[targets.calc]\ntimeout = 1", "targets.calc needs `command`"),
        (HEAD + '[targets.b]\nextends = "clac"', "extends names clac, which is no target. Did you mean calc?"),
        ('[targets.a]\nextends = "b"\n[targets.b]\nextends = "a"', "goes round in a circle: a, b, a"),
        ('[targets."a::b"]\ncommand = ["x"]', 'targets."a::b" must be a name of'),
        (HEAD + '[model]\nname = "m"', "model needs `name` and `base_url`"),
        (HEAD + "timeout = 1\ntimeout = 2", "is not valid TOML: Cannot overwrite a value (at line 4"),
        (HEAD + 'cwd = "C:\\Users\\me"\n', "(at line 3, column 12). Put a text with backslashes in single quotes"),
        (HEAD.encode("utf-16"), "is not UTF-8 (at line 1)"),
        (f"{HEAD}# 杭州".encode("gb18030"), "is not UTF-8 (at line 3)"),
        (HEAD + "cwd = “here”", "The character there is a LEFT DOUBLE QUOTATION MARK"),
        (HEAD + "optional = True", "in lower case"),
        (HEAD + "env = { A = null }", "TOML has no null"),
        (HEAD + 'env = { "A": "1" }', "Write key = value"),
        (HEAD + "timeout =\xa01", "The character there is a NO-BREAK SPACE"),
        (f"```toml\n{HEAD}```", "Remove the Markdown fence"),
        (HEAD + 'timout = 1\n[targets.heir]\nextends = "calc"', "targets.calc.timout is not"),
        ("", "targets is missing: add a table"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 2**23, "larger than the limit of 4 MiB"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_mistake_names_the_file_and_the_key(load, content, message):
    with pytest.raises(BadConfig) as refused:
        load(content)
    assert str(refused.value).startswith("mcp-layers.toml")
    assert message in str(refused.value)
    assert str(refused.value).count("\n") == ("is not valid TOML" in str(refused.value))


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (HEAD + "\n# 杭州\ntimout = 3", 5),
        ("# mine\n[target.calc]\n\ncommand = []", 2),
        (HEAD + "[targets.empty] # later", 3),
        (HEAD + 'cwd = """\n[targets.b]\n"""\nenv.PORT = 80', 6),
        (HEAD + 'args = [\n"a",\n2,\n]', 5),
        (HEAD + '[[targets.calc.calls]]\ntool = "a"\n\n[[targets.calc.calls]]\nequals = 1', 6),
        (HEAD + 'calls = [\n{ tool = "a" },\n{ tol = "a" },\n]', 5),
        (HEAD + 'calls = [{ tool = "a" }]\n[targets.b]\nextends = "calc"\ncalls = [{}]', 6),
        (HEAD + '[targets.b]\nextends = "clac"', 4),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_mistake_names_its_line(load, content, line, newline):
    with pytest.raises(BadConfig, match=f"^mcp-layers.toml:{line}: "):
        load(content.replace("\n", newline))


def test_what_is_declared_keeps_its_line(load):
    declared = 'calls = [\n{ tool = "a" },\n{ tool = "{tmp}" },\n]\n[[targets.calc.scenarios]]\nprompt = "p"\ntool = "a"\n'
    configuration = load(HEAD + declared + '[targets.c]\nextends = "b"\n[targets.b]\nextends = "calc"')
    heir = configuration.target("c", {})
    for target in (configuration.settings.targets["calc"], heir, heir.with_tmp("here")):
        assert [entry.place for entry in (*target.calls, *target.scenarios)] == [f"mcp-layers.toml:{n}" for n in (4, 5, 7)]


def test_a_byte_order_mark_and_crlf_change_nothing(load):
    clean = '[targets."计算 器"]\ncommand = ["my server"]\nenv = { A = """one\ntwo""" }\n'
    expected = load(clean)
    saved = load("\ufeff" + clean.replace("\n", "\r\n"))
    assert (saved.settings, saved.digest) == (expected.settings, expected.digest)


def test_extends_joins_tables_and_replaces_lists(load):
    parent = HEAD + 'env = { A = "1", B = "2" }\ntools = ["a"]\n'
    child = load(
        '[targets.c]\nextends = "b"\n[targets.b]\nextends = "calc"\nenv = { B = "3" }\ntools = []\n' + parent
    ).settings.targets["c"]
    assert (child.command, child.env, child.tools) == (["server"], {"A": "1", "B": "3"}, [])


def test_variables(load, monkeypatch):
    monkeypatch.setenv("SET", "${EMPTY}")
    monkeypatch.setenv("EMPTY", "")
    configuration = load(HEAD + 'args = ["${SET}", "${EMPTY:-else}", "$${SET}", "${server.port}", "${FROM_FIXTURE}"]')
    assert configuration.settings.targets["calc"].args[:4] == ["${EMPTY}", "else", "${SET}", "${server.port}"]
    assert configuration.unset("targets", "calc") == "targets.calc.args[5] uses ${FROM_FIXTURE}, which is not set"
    assert configuration.target("calc", {"FROM_FIXTURE": "db", "SET": "wins"}).args[::4] == ["wins", "db"]


def test_dates_become_the_text_that_json_has_for_them(load):
    content = HEAD + '[[targets.calc.calls]]\ntool = "a"\narguments = { day = 2026-01-02, at = 2026-01-02T03:04:05Z }'
    assert load(content).settings.targets["calc"].calls[0].arguments == {"day": "2026-01-02", "at": "2026-01-02T03:04:05Z"}


def test_the_schema_for_editors_takes_our_own_files():
    validator = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/mcp-layers.schema.json").read_bytes()))
    for path in [ROOT / "mcp-layers.toml", *ROOT.glob("targets/*/mcp-layers.toml"), *ROOT.glob("examples/*/mcp-layers.toml")]:
        validator.validate(tomllib.loads(path.read_text(encoding="utf-8")))
    assert not validator.is_valid(tomllib.loads(HEAD + "timout = 3"))


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("timeout = 1 s", "timeout = 1 s"),
        ('tools = ["a"', 'tools = ["a"'),
        ("cwd = \x1b[2J", "cwd =  [2J"),
        ('env = { API_TOKEN = "k9Zq7Xw2 }', 'env = { API_TOKEN = "[redacted]'),
        ("env = { API_TOKEN = k9Zq7Xw2 }", "env = { API_TOKEN = [redacted] }"),
        ("env = { API_TOKEN = “k9Zq7Xw2” }", "env = { API_TOKEN = “[redacted]” }"),
        ('headers = { "Authorization": "Bearer k9Zq7Xw2" }', 'headers = { "Authorization": "Bearer [redacted]" }'),
        ('args = ["--token", "k9Zq7Xw2" "-v"]', 'args = ["--token", "[redacted]" "-v"]'),
    ],
)
def test_a_syntax_error_shows_its_line_without_secrets(load, line, shown):
    with pytest.raises(BadConfig) as refusal:
        load(f"{HEAD}{line}\n")
    assert str(refusal.value).endswith(f"\n  3 | {shown}")


def test_a_long_line_is_shown_around_its_syntax_error(load):
    with pytest.raises(BadConfig, match=r'\n  3 \| ….{70,80} oops, "a".{70,80}…$'):
        load(HEAD + "args = [" + '"a", ' * 500 + "oops, " + '"a", ' * 500 + "]")


def test_lines_are_found_past_whatever_looks_like_a_key():
    text = """\
a = '''
[b]
c = 1'''' # [d] "
[[t."x]".calls]]
when = 2026-01-02 03:04:05Z
[t.y]
[[ t . 'x]' . calls ]]
list = [  # ]
  "\\"]", [],
  { k.m = "}" },
]
[t."x]".calls.inner]
"""
    calls = ("t", "x]", "calls")
    assert lines_of(text) == {
        ("a",): 1,
        **dict.fromkeys([("t",), ("t", "x]"), calls, (*calls, 0)], 4),
        (*calls, 0, "when"): 5,
        ("t", "y"): 6,
        (*calls, 1): 7,
        (*calls, 1, "list"): 8,
        **dict.fromkeys([(*calls, 1, "list", 0), (*calls, 1, "list", 1)], 9),
        **dict.fromkeys([(*calls, 1, "list", 2, *key) for key in ((), ("k",), ("k", "m"))], 10),
        (*calls, 1, "inner"): 12,
    }
