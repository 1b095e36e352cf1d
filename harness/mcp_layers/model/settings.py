"""What mcp-layers.toml can say. The docstrings of the fields become docs/reference.md and the schema that editors show."""

import json
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

Transport = Literal["stdio", "http", "sse"]
Severity = Literal["error", "warning", "note"]
Layer = Literal["layer1", "layer2", "layer3"]
Provider = Literal[
    "openai", "anthropic", "gemini", "bedrock", "openai-strict", "anthropic-strict", "codex", "claude-code", "gemini-cli"
]


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


def _is_http(url: str) -> str:
    if "${" not in url:
        parts = urlsplit(url.replace("{port}", "1"))
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must start with http:// or https:// and name a host")
    return url


def _comes_back_here(url: str) -> str:
    match = re.fullmatch(r"http://(?:127\.0\.0\.1|localhost):([0-9]{1,5})(/[\w./~-]*)?", url, re.ASCII)
    if "${" not in url and not (match and 0 < int(match[1]) < 2**16):
        raise ValueError("must be on this machine and have a port, such as http://127.0.0.1:8765/callback")
    return url


def _is_a_request(request: str) -> str:
    if not re.fullmatch(r"(?:[A-Za-z]+|\*) +(?:/|https?://[^\s/?#\[\]]+|\$\{).*", request.strip()):
        raise ValueError('must be a method and a URL or a path, such as "GET https://api.example.com/orders/*" or "POST /orders"')
    return request


def fits_a_header(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not re.fullmatch(r"[\t -~]*", value.strip()):
            raise ValueError(f"{name} cannot be sent: a header is one line of ASCII")
    return {name: value.strip() for name, value in headers.items()}


Command = Annotated[list[str], Field(min_length=1)]
Headers = Annotated[dict[str, str], AfterValidator(fits_a_header)]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(_compiles)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, le=1)]
Text = Annotated[str, Field(min_length=1)]
Texts = Text | Annotated[list[Text], Field(min_length=1)]
Url = Annotated[str, AfterValidator(_is_http)]


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def as_list(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class Declared(Table):
    _place: str = ""

    @property
    def place(self) -> str:
        """Where the file declares it, such as mcp-layers.toml:12. Empty if it comes from no file."""
        return self._place


class Expectation(Declared):
    equals: Any = None
    """The result is this value. 126 equals the text "126.0", and a JSON-quoted string equals its contents."""
    contains: Texts | None = None
    """The text contains this, or each of these."""
    not_contains: Texts | None = None
    """None of these is anywhere in the result."""
    matches: Pattern | None = None
    """This regular expression is found in the text."""
    json_subset: Any = Field(None, alias="json")
    """This is a part of the structured content, or of the JSON in the text."""
    error: Text | Literal[True] | None = None
    """The request fails, with this in the message. `true` takes any message."""

    @property
    def expects_something(self) -> bool:
        return any(getattr(self, name) is not None for name in Expectation.model_fields)


class Answers(Table):
    elicitation: dict[str, Any] | Literal["decline", "cancel"] | None = None
    """What the user fills in, or "decline" or "cancel"."""
    sampling: str | None = None
    """What the client's model replies."""
    roots: list[str] | None = None
    """The client's roots, as file: URIs."""


class Call(Expectation):
    tool: Text
    """The tool to call."""
    name: Text | None = None
    """Names the call in test ids and reports, and lets later calls read its result."""
    arguments: dict[str, Any] = {}
    """Its arguments."""
    arguments_from: dict[str, Text] = {}
    """More arguments, each a JMESPath into the results of earlier named calls, such as "create.id"."""
    once: bool | None = None
    """Never repeat the call. The default is true, unless the tool is read-only or allowed, and is not destructive or denied."""
    timeout: Seconds | None = None
    """Seconds for this call, if it needs more than the target's `timeout`."""

    def covers(self, tool: str, arguments: dict[str, Any]) -> bool:
        """Whether this is that call, with any values for the arguments that it takes from others."""
        return self.tool == tool and arguments == self.arguments | {name: arguments.get(name) for name in self.arguments_from}


class Read(Expectation):
    uri: Text
    """The resource to read."""


class Prompt(Expectation):
    name: Text
    """The prompt to get."""
    arguments: dict[str, str] = {}
    """Its arguments."""


class ExpectedCall(Table):
    tool: Text
    """The tool that the model must call at this step."""
    arguments: dict[str, Any] | None = None
    """Arguments that the call must have."""


class Scenario(Declared):
    prompt: Text
    """What the user asks the model."""
    name: Text | None = None
    """Names the scenario in test ids and reports. The default is the name of the expected tool."""
    tool: Text | None = None
    """The one tool that the model must call."""
    arguments: dict[str, Any] | None = None
    """Arguments that the call of `tool` must have. It may have more."""
    sequence: list[Text | ExpectedCall] | None = None
    """The tools that the model must call, in order. `[]` means that it must call none."""
    forbid: list[Text] = []
    """Tools that the model must not pick. Patterns such as "delete_*" work."""
    answer: Texts | None = None
    """The final answer contains this, or each of these."""
    system: str | None = None
    """The system prompt."""
    max_steps: Annotated[int, Field(ge=1, le=100)] = 6
    """How many times the model may reply."""
    trials: Annotated[int, Field(ge=1, le=100)] = 1
    """How many times the model is asked."""
    pass_rate: Share = 1.0
    """The share of trials that must pass."""

    @model_validator(mode="after")
    def _expects_one_thing(self) -> Self:
        if (self.tool is None) == (self.sequence is None):
            raise ValueError("needs either `tool` or `sequence` (`sequence = []` expects no call)")
        if self.arguments is not None and self.tool is None:
            raise ValueError("has `arguments` without `tool`")
        return self

    @property
    def steps(self) -> list[ExpectedCall]:
        if self.tool:
            return [ExpectedCall(tool=self.tool, arguments=self.arguments)]
        return [ExpectedCall(tool=step) if isinstance(step, str) else step for step in self.sequence or []]


class Unit(Table):
    command: Command | None = None
    """Runs the server's own tests, in the target's `cwd`. A Maven or Gradle target needs none."""
    junit: Texts | None = None
    """The JUnit XML that the tests write: a file, a folder or a pattern, or several. Without `command`, it is only read."""
    integration: bool = False
    """Also run the integration tests of a Maven or Gradle target: Failsafe's, or those of every other test task."""
    env: dict[str, str] = {}
    """Variables to add to the tests' environment. The target's own `env` does not reach the tests."""
    timeout: Seconds = 900
    """Seconds for the whole run of the tests."""


class Container(Table):
    image: Text | None = None
    """The image to run. For `maven`, `gradle` or `jar`, the default is an official image that fits the project."""
    network: Text | None = None
    """The engine's network mode, such as "host"."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The port that the image listens on, if it cannot be told `{port}`."""
    engine: bool = False
    """Let the build and its tests start containers, as Testcontainers does. This gives them control of the machine."""


class OAuth(Table):
    issuer: Url | None = None
    """The only authorization server to contact. `client_secret` needs it. The default is the first that the server names."""
    client_id: Text | None = None
    """A client that you have registered with the issuer. Without it, mcp-layers registers itself, and later runs reuse that."""
    client_secret: Text | None = None
    """That client's secret, such as "${CLIENT_SECRET}"."""
    scopes: list[Text] | None = None
    """The scopes to ask for. The default is those in the 401 response, or else those in the server's metadata."""
    resource: Text | Literal[False] | None = None
    """What a token is asked for, in place of the server's URL, or false to name nothing. It needs `scopes`."""
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    """With "client_credentials", the client logs in as itself, and no person is needed."""
    redirect_uri: Annotated[str, AfterValidator(_comes_back_here)] = "http://127.0.0.1:17463/callback"
    """Where the issuer sends the browser back to."""

    @model_validator(mode="after")
    def _says_who_gets_the_secret(self) -> Self:
        if self.grant == "client_credentials" and not self.client_secret:
            raise ValueError('has `grant = "client_credentials"`, which needs `issuer`, `client_id` and `client_secret`')
        if self.client_secret and not self.client_id:
            raise ValueError("has `client_secret` without `client_id`")
        if self.client_secret and not self.issuer:
            raise ValueError("has `client_secret` without `issuer`, so the server under test could choose who gets the secret")
        if self.resource is not None and self.scopes is None:
            raise ValueError("has `resource` without `scopes`, so the server under test could choose what its token is good for")
        return self


class Route(Table):
    request: Annotated[str, AfterValidator(_is_a_request)]
    """A method, and a URL or a path, such as "GET /orders/*". `*` stands for any text. A query must be among what is sent."""
    status: Annotated[int, Field(ge=200, le=599)] = 200
    """The reply's HTTP status."""
    json_body: Any = Field(None, alias="json")
    """The reply's body, which is sent as JSON."""
    text: str | None = None
    """The reply's body, which is sent as it is."""
    headers: Headers = {}
    """The reply's headers."""

    @model_validator(mode="after")
    def _has_one_body(self) -> Self:
        if self.json_body is not None and self.text is not None:
            raise ValueError("has both `json` and `text`; keep one")
        return self


class Upstream(Table):
    routes: list[Route] = []
    """Replies to the server's own HTTP requests. The first that matches is used."""
    recording: Text | None = None
    """A HAR file that answers what no route does. `--upstream record` writes it, and one that a browser has saved works too."""
    url: Url | None = None
    """The real address that `{upstream}` stands for. It is needed only to record a server that is given `{upstream}`."""


_SOURCES = ("command", "maven", "gradle", "jar")
"""The keys that each give us a server to start."""


class Target(Table):
    extends: Text | None = None
    """Another target, whose settings this one starts from."""
    optional: Annotated[bool, Field(strict=False)] = False
    """If this machine lacks its JDK, container engine, program or variables, the target is not run, and gives no error."""
    fixture: Text | None = None
    """A pytest fixture that runs before the server starts, and yields values for `${NAME}`."""

    command: Command | None = None
    """The command that starts the server, word by word. `{port}`, `{tmp}` and `{python}` are filled in."""
    args: list[str] = []
    """More arguments for the command, the jar or the image."""
    cwd: str = "."
    """The folder in which commands run, relative to the configuration file."""
    env: dict[str, str] = {}
    """Variables to add to the environment that the server inherits."""
    build: Command | list[Command] | None = None
    """A command that builds the server, or several."""
    build_inputs: list[Text] = []
    """Patterns of the files that `build` reads. While they do not change, it is skipped."""
    sources: list[Text] = []
    """The folders and files whose lines `--coverage` counts, relative to the configuration file. Unset, they are worked out."""
    maven: Text | None = None
    """The folder of a Maven project. Build, unit tests, jar, port and endpoint follow from it."""
    gradle: Text | None = None
    """The folder of a Gradle project, from which the same things follow as from `maven`."""
    module: Text | None = None
    """The server's module in a larger build: a folder, Maven's `:artifact` or Gradle's path."""
    gradle_args: list[str] = []
    """More arguments for each run of Gradle."""
    maven_args: list[str] = []
    """More arguments for each run of Maven."""
    jar: Text | None = None
    """A jar that is already built, such as Spring Boot's. A pattern works."""
    container: bool | Container = False
    """Build and run `maven`, `gradle` or `jar` in a container. With none of them, `image` is the server."""
    sandbox: Annotated[bool | None, Field(strict=False)] = None
    """`true` puts the whole run in the sandbox, and `false` none of it. By default, only a second copy of the server is there."""
    tmp_from: Text | None = None
    """A folder of which `{tmp}` starts as a copy, relative to the configuration file."""
    upstream: Upstream | None = None
    """Stands in for the HTTP API that the server calls. It implies `sandbox = true`, unless you set that key."""

    url: Url | None = None
    """The address of the MCP endpoint. If the target has nothing to start, this is a server that is already running."""
    transport: Transport | None = None
    """The default is "sse" if `url` ends in /sse, "http" for any other `url`, and else "stdio" or what Spring Boot serves."""
    headers: Headers = {}
    """HTTP headers for every request. They go only to the scheme, host and port of `url`."""
    oauth: bool | OAuth = False
    """Log in with OAuth when the server answers 401. A table gives a registered client, scopes or client credentials."""
    timeout: Seconds = 10
    """Seconds for one request."""
    startup_timeout: Seconds = 60
    """Seconds from the launch to the first answer. A server that is already running is waited for only if you set this."""
    build_timeout: Seconds = 900
    """Seconds for the build."""

    tools: list[Text] | None = None
    """Tools that the server must offer. It may offer more. `[]` says that it has none, which otherwise fails."""
    allow: list[Text] = []
    """Tools that may be called with any arguments. Patterns such as "search_*" work."""
    allow_read_only: bool = False
    """Also allow every tool that says `readOnlyHint: true`, even if it may reach the outside world."""
    deny: list[Text] = []
    """Tools that are called only as declared, whatever `allow` and their own hints say."""
    ignore: list[Text] = []
    """Check ids to leave out. Patterns such as "http.*" work."""
    severity: dict[str, Severity] = {}
    """Gives a check another severity, by its id or a pattern."""
    error_pattern: Pattern | None = None
    """A result whose text matches is an error, for a server that never sets isError."""
    contract: Literal["compatible", "exact"] | None = None
    """Which changes to the saved contract fail: breaking ones, or any. When set, the contract must exist."""
    providers: dict[Provider, Severity | Literal["off"]] = {}
    """How much it matters that a provider refuses a tool, or that a host keeps something from its model."""
    tool_prefix: str = ""
    """What your client puts before each tool's name, which counts towards the providers' limits."""
    alongside: list[Text] = []
    """Other targets, whose tools the agent of layer 3 is given too."""

    clients: list[Text] = []
    """Official SDKs that use the server in layer 2 too: "typescript" or "java", or a release such as "java@1" or "java@1.1.5"."""

    unit: Unit | None = None
    """How to run the server's own tests in layer 1."""
    answers: Answers = Field(default_factory=Answers)
    """What to say when the server asks the client for input."""
    calls: list[Call] = []
    """The tool calls to make in layer 2, each with what you expect of it."""
    reads: list[Read] = []
    """The resources to read in layer 2."""
    prompts: list[Prompt] = []
    """The prompts to get in layer 2."""
    scenarios: list[Scenario] = []
    """The questions to ask a model in layer 3."""

    _from_variables: list[tuple[str, str]] = []

    @property
    def from_variables(self) -> list[tuple[str, str]]:
        """Each value that a variable has put into an argument or an answer, after that argument's name."""
        return self._from_variables

    @model_validator(mode="after")
    def _says_how_to_reach_it(self) -> Self:
        sources = [key for key in _SOURCES if getattr(self, key)]
        if len(sources) > 1:
            raise ValueError(f"has both `{sources[0]}` and `{sources[1]}`; keep one")
        if not (self.launched or self.url):
            raise ValueError(f"needs `{'`, `'.join(_SOURCES)}`, `container.image` or `url`")
        if self.container and not (self.project or self.jar or self.image):
            raise ValueError("has `container` without `maven`, `gradle`, `jar` or an `image`")
        if self.module and not self.project:
            raise ValueError("has `module` without `maven` or `gradle`")
        for tool in ("maven", "gradle"):
            if getattr(self, f"{tool}_args") and not getattr(self, tool):
                raise ValueError(f"has `{tool}_args` without `{tool}`")
        if isinstance(self.container, Container) and self.container.engine and not self.project:
            raise ValueError("has `container.engine`, which is for the build of a `maven` or `gradle` target")
        if self.unit and self.unit.integration and (self.unit.command or self.unit.junit or not self.project):
            raise ValueError(
                "has `unit.integration`, which is for a `maven` or `gradle` target with no `unit.command` or `unit.junit`"
            )
        if self.url and self.transport == "stdio":
            raise ValueError('has a `url` and `transport = "stdio"`')
        if self.transport in ("http", "sse") and not (self.url or self.project or self.jar):
            raise ValueError(f'has `transport = "{self.transport}"` and no `url`')
        if self.oauth and self.stated_transport == "stdio":
            raise ValueError("has `oauth`, which is for a server with a `url`")
        if self.oauth and "authorization" in map(str.lower, self.headers):
            raise ValueError("has both `oauth` and an Authorization header; keep one")
        if self.url and "{port}" in self.url and not self.launched:
            raise ValueError("has {port} in its `url`, but nothing to start on that port")
        for key in ("sandbox", "upstream", "tmp_from"):
            if getattr(self, key) and not self.launched:
                raise ValueError(f"has `{key}`, which is for a server that we start, and this one is only a `url`")
        if self.unit and not (self.unit.command or self.unit.junit or self.project):
            raise ValueError("has a `unit` table with neither `command` nor `junit`")
        return self

    def with_tmp(self, folder: str) -> Self:
        """With {tmp} filled in where the client speaks of it: in the calls and the answers."""

        def filled(table: Table) -> Table:
            written = json.dumps(table.model_dump(by_alias=True, exclude_unset=True))
            made = table.model_validate(json.loads(written.replace("{tmp}", json.dumps(folder)[1:-1])))
            return table.model_copy(update={name: getattr(made, name) for name in made.model_fields_set})

        return self.model_copy(update={"calls": list(map(filled, self.calls)), "answers": filled(self.answers)})

    @property
    def project(self) -> str | None:
        """The folder of its Maven or Gradle project."""
        return self.maven or self.gradle

    @property
    def image(self) -> str | None:
        return self.container.image if isinstance(self.container, Container) else None

    @property
    def launched(self) -> bool:
        """Whether we start it, as opposed to finding it running."""
        return bool(self.image) or any(getattr(self, key) for key in _SOURCES)

    @property
    def is_sandboxed(self) -> bool:
        """Whether the whole run is in the sandbox."""
        return self.upstream is not None if self.sandbox is None else self.sandbox

    @property
    def launch_words(self) -> list[str]:
        """The words of its command and `args`, and the values of its `env`."""
        return [*(self.command or ()), *self.args, *self.env.values()]

    @property
    def has_unit_tests(self) -> bool:
        return bool(self.unit or self.project)

    @property
    def stated_transport(self) -> Transport | None:
        """None when only the Spring project's own properties can tell."""
        if self.transport:
            return self.transport
        if self.url:
            return None if "${" in self.url else "sse" if urlsplit(self.url).path.rstrip("/").endswith("/sse") else "http"
        return None if self.project or self.jar else "stdio"


class Model(Table):
    name: Text | None = None
    """The model's name at its endpoint."""
    base_url: Url | None = None
    """The address of any OpenAI-compatible endpoint."""
    api_key: str | None = None
    """The key for that endpoint, such as "${OPENAI_API_KEY}". No key is taken from the environment unless you write it here."""
    headers: Headers = {}
    """HTTP headers for that endpoint."""
    fixture: Text | None = None
    """A pytest fixture that returns any LangChain chat model, instead of `name` and `base_url`."""
    recording: Text | None = None
    """A file of recorded replies. It is replayed unless the run has --model=live or --model=record."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    """The sampling temperature. The default is the endpoint's own."""
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    """The longest reply, in tokens. It is sent under the name that the endpoint knows, and the default is the endpoint's own."""
    extra_body: dict[str, Any] = {}
    """More fields for each request."""
    timeout: Seconds = 120
    """Seconds for one reply."""
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    """How often to try again after HTTP 429, a 5xx status or a lost connection."""

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if not (self.fixture or self.recording or (self.name and self.base_url)):
            raise ValueError("needs `name` and `base_url`, or `fixture`, or `recording`")
        return self


class Gate(Table):
    layers: list[Layer] = []
    """Layers that must have run in full, for every target."""
    model: Literal["live", "replayed"] | None = None
    """The scenarios must have run with a real model. "replayed" admits a live one too."""
    verified: Share | None = None
    """The share of each target's tools that must be verified, by a declared expectation or by a test of yours."""
    lines: Share | None = None
    """The share of each server's own lines that must be reached through MCP. It switches `--coverage` on."""
    tool_tokens: Annotated[int, Field(ge=1)] | None = None
    """The most tokens that each target's tool list may add to a request. Layer 3 counts them."""


class Settings(Table):
    targets: Annotated[dict[str, Target], Field(min_length=1)]
    """The servers to test, each under a name of your choice."""
    model: Model | None = None
    """The model that answers the scenarios of layer 3."""
    gate: Gate = Field(default_factory=Gate)
    """What must have run for the run to pass."""


class RunOptions(Table):
    """What the command line adds to the file."""

    folder: Path
    """The configuration's folder, which its paths are relative to."""
    examples: int = 0
    """How many more inputs to search for each tool."""
    soak: float = 0
    """Seconds of long use."""
    seed: int = 0
    model: Literal["live", "record", "replay", "scripted"] = "scripted"
    """Unless the command line says: replay if [model] names a recording, live if it does not, scripted without [model]."""
    quick: bool = False
    """Start no second copy."""
    upstream: Literal["replay", "record"] = "replay"
    """With "record", the declared calls reach the real API."""
    revision: str | None = None
    """The only one to test."""
    allow: list[str] = []
    allow_read_only: bool = False
    """These two add to each target's own."""
    calls_made: dict[str, list[str]] = {}
    """For each target, the labels of the declared calls that an earlier run has made. Only harmless ones are made again."""
    coverage: bool = False
    """Measure which of the server's own lines are reached."""
    spares_the_model: bool = False
    """Leave out whatever would ask the model."""
    snapshot: bool = False
    """Save the contracts instead of comparing with them."""
    snapshot_calls: bool = False
    """Save calls too, even for a target that has none saved yet."""
    found_by: list[str] = []
    """The arguments with which another command finds the same targets."""
