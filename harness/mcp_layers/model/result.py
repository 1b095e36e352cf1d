"""The result of a run. Every report is made from it, and it is what result.json holds."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from mcp_layers.model.settings import Gate, Layer, Severity

FORMAT = 1

Stage = Literal["setup", "layer1", "layer2", "layer3"]
STAGES: tuple[Stage, ...] = ("setup", "layer1", "layer2", "layer3")
LAYERS: tuple[Layer, ...] = ("layer1", "layer2", "layer3")

Verdict = Literal["passed", "failed", "error", "incomplete", "not_run"]
Status = Literal["passed", "failed", "error", "blocked", "not_run", "not_configured"]
Outcome = Literal["passed", "failed", "error", "skipped", "blocked", "deselected", "missing"]
Effect = Literal["fails", "stops", "incomplete", "accepted", "none"]
ToolUse = Literal["offered", "callable", "called", "succeeded", "verified", "adapter", "model", "allowable", "read_only"]


class Rank(IntEnum):
    """Within a layer, the finding with the lowest rank is the cause: the later kinds follow from the earlier ones."""

    BYTES = 10
    ACCESS = 15
    """That a server lets anyone in follows from nothing below, and matters more."""
    ENVELOPE = 20
    CONNECTION = 30
    SHAPE = 40
    LISTING = 50
    SURVIVAL = 60
    RULE = 70
    CALL = 80
    CONSEQUENCE = 90


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class HttpRecord(Record):
    method: str
    url: str
    headers: dict[str, str] = {}
    status: int | None = None
    reply_headers: dict[str, str] = {}
    event_fields: list[str] = []
    """If an event stream had `retry:` lines, those and its `id:` lines."""


class ExchangeRecord(Record):
    """One message that a client sent, and what came back, as it was on the wire. Long texts are cut."""

    client: str = "wire"
    """`wire` is our own client, `sdk` is the FastMCP client, also under the adapter, and `witness` another SDK."""
    transport: str = "stdio"
    revision: str = ""
    sent: str = ""
    received: list[str] = []
    http: HttpRecord | None = None
    started: float = 0
    """When it was sent, in seconds on a clock that only orders a target's exchanges."""
    seconds: float = 0
    step: str = ""
    """Its part in the evidence, such as "alone" or "fails"."""
    on_a_new_server: bool = False
    """It went to another process of the server than the earlier exchanges of its evidence."""
    ending: str = ""
    """Why no response came, if that is known."""
    cut_off: str = ""
    """If our client hung up on purpose, how much it had sent: `all`, `half the body`, `half the headers` or `nothing`."""
    shape_only: bool = False
    """The result may be real data, so its values are left out."""
    # The words of those values, so that a finding does not quote them. They are never stored.
    hidden_words: SkipJsonSchema[frozenset[str]] = Field(frozenset(), exclude=True, repr=False)


class UpstreamRecord(Record):
    """A request that the server sent to its API, and the stand-in's reply. Long texts are cut."""

    request: str
    """The method and the URL."""
    body: str = ""
    status: int | None = None
    """Null if the connection was reset."""
    reply: str = ""
    source: str = ""
    """Where the reply came from, such as `route`, `recording` or `made up`."""


class CallRecord(Record):
    """One call of a tool, with what it gave. Long texts are cut."""

    arguments: str
    result: str
    is_error: bool = False
    shape_only: bool = False
    """The result may be real data, so its values are left out."""
    item: str = ""
    """The id of the item that made it."""
    in_sandbox: bool = False
    seconds: float = 0
    upstream: list[UpstreamRecord] = []


class ToolRecord(Record):
    name: str
    definition: str = ""
    calls: list[CallRecord] = []
    """The first few that gave a result, and the first few that gave an error, each with other arguments."""


class ToolCallRecord(Record):
    id: str = ""
    name: str
    arguments: Any = None


class Turn(Record):
    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: list[ToolCallRecord] = []
    call_id: str = ""
    is_error: bool = False


class ScenarioTrial(Record):
    passed: bool
    check: str = ""
    """The check that it failed."""
    message: str = ""
    conversation: list[Turn] = []
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0


class ScenarioRun(Record):
    prompt: str
    trials: list[ScenarioTrial]
    required_rate: float = 1.0
    rate: float
    interval: tuple[float, float]
    """The 95% Wilson interval of the rate."""


class UnitTest(Record):
    suite: str = ""
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    message: str = ""
    seconds: float = 0

    @property
    def title(self) -> str:
        return f"{self.suite}.{self.name}" if self.suite else self.name


class Evidence(Record):
    earlier_steps: list[str] = []
    """Of a login, a line for each step before the one that broke."""
    opening: list[ExchangeRecord] = []
    """What opened the session: the event stream and the handshake."""
    exchanges: list[ExchangeRecord] = []
    upstream: list[UpstreamRecord] = []
    log: str = ""
    """What the server, the build or the test runner wrote at that moment."""
    detail: str = ""
    """A stack trace, or other text too long for `actual`."""
    revisions: list[str] = []
    conversation: list[Turn] = []


class Finding(Record):
    check: str
    layer: Stage
    severity: Severity
    subject: str = ""
    """The tool, URI or pointer, if any."""
    message: str
    place: str = ""
    """The file and line of the assertion or the declaration that failed, such as `mcp-layers.toml:12`."""
    expected: str = ""
    actual: str = ""
    hint: str = ""
    rerun: str = ""
    evidence: Evidence = Field(default_factory=Evidence)
    requirement: str = ""
    """The rule, in a sentence."""
    spec: str = ""
    """A link to the rule's source."""
    effect: Effect = "none"
    """`fails` blames the server, `stops` says that something else stopped the judgement, `accepted` is in the baseline."""
    rank: int = Rank.RULE
    item: str = ""
    """The id of the item that found it. Empty for what the verdict itself adds."""
    provoked_by: str = ""
    """For a rule that watches traffic, the id of the item whose request it was."""
    from_probe: bool = False
    """It came of a request of our own devising, and not of the handshake, a list or something that the user declared."""
    waivable: bool = True
    """False when it means that something was never judged, so that a baseline cannot accept it."""


class ItemOptions(Record, extra="forbid"):
    """The options of a run on which an item's findings may depend."""

    soak: float = 0
    examples: int = 0
    seed: int | None = None
    client: str = ""
    """An SDK and its major version, such as java@2."""
    model: Literal["live", "replay"] | None = None
    allow: list[str] = []
    allow_read_only: bool = False
    credentials: bool = False
    """The command line gave a header or a login."""
    sandbox: bool = False
    """Only in a baseline: it was found by exploring a copy in the sandbox, which not every machine has."""

    def include(self, other: "ItemOptions") -> bool:
        """Whether an item with these options finds all that it would find with the others."""
        at_least = ("soak", "examples", "allow_read_only", "credentials")
        the_same = ("seed", "client", "model")
        return (
            all(getattr(self, name) >= getattr(other, name) for name in at_least)
            and all(getattr(other, name) in (None, "", getattr(self, name)) for name in the_same)
            and set(self.allow) >= set(other.allow)
        )


class Item(Record):
    """A planned test, and how it went."""

    id: str
    """Its pytest node id. The steps of setup have ids of the same form."""
    check: str
    layer: Stage
    outcome: Outcome = "missing"
    """`missing`: it was planned and never reported. `skipped`: it does not apply to this server."""
    reason: str = ""
    seconds: float = 0
    options: ItemOptions | None = None
    revisions: list[str] = []
    """Those on which it has judged something."""


Activity = Literal["calls", "sessions", "conditions"]


class Sample(Record):
    """What a server's processes held at one moment of a soak, and what they had been sent until then."""

    after: Activity
    """What the soak had done since the sample before."""
    seconds: float
    sessions: int
    calls: int
    megabytes: float
    threads: int
    files: int


class Soaked(Record):
    seed: int = 0
    seconds: float = 0
    sessions: int = 0
    calls: int = 0
    """Requests of any method."""
    tools: list[str] | None = None
    """The tools that it could call. None if that was not recorded."""
    samples: list[Sample] = []
    """None unless we started the server, outside a container."""
    growth: dict[str, str] = {}
    """For each measure of the samples that does not level off, how it grows, such as "by about 2 per session"."""


class SourceFile(Record):
    path: str
    """Relative to the configuration's folder if it lies inside, and with forward slashes."""
    reached: list[int] = []
    missed: list[int] = []
    """Together, these two are the numbers of its lines that hold code."""
    source: str = ""
    """Empty if every line was reached, or if the source was not found or is too long."""


class Coverage(Record):
    """Which of the server's own lines were reached."""

    files: list[SourceFile] = []
    not_measured: str = ""
    """Why there are no files."""
    lost: int = 0
    """How many processes were killed before they could tell which lines they had reached."""

    @property
    def reached(self) -> int:
        return sum(len(file.reached) for file in self.files)

    @property
    def lines(self) -> int:
        return sum(len(file.reached) + len(file.missed) for file in self.files)

    def plus(self, other: "Coverage | None") -> "Coverage":
        """Return the two added up. A line is reached if either has reached it."""
        if other is None:
            return self
        files = added_up([*self.files, *other.files])
        reason = "" if files else self.not_measured or other.not_measured
        return Coverage(files=files, not_measured=reason, lost=max(self.lost, other.lost))


def added_up(files: Iterable[SourceFile]) -> list[SourceFile]:
    """Return one entry for each path that has any code, in the order of the paths."""
    by_path: dict[str, SourceFile] = {}
    for file in files:
        known = by_path.get(file.path, file)
        reached = {*known.reached, *file.reached}
        missed = {*known.missed, *file.missed} - reached
        source = (known.source or file.source) if missed else ""
        by_path[file.path] = SourceFile(path=file.path, reached=sorted(reached), missed=sorted(missed), source=source)
    return [file for _, file in sorted(by_path.items()) if file.reached or file.missed]


class Table(Record):
    caption: str = ""
    columns: list[str]
    rows: list[list[str]]
    for_review: bool = False
    """The Markdown summary shows it too, so that the reviewer of a change sees it."""


class Plot(Record):
    """A measure over time."""

    caption: str
    seconds: list[float]
    values: list[float]
    warning: str = ""


class Section(Record):
    """What one feature has to say of a target. It is given once, and each report shows as much of it as it has room for."""

    line: str
    """For the terminal, Markdown and the page. Commands stand in backticks."""
    title: str = ""
    """Gives it a place of its own in the page, which its parts need."""
    parts: list[Table | Plot | SourceFile] = []


class Reach(Record):
    """How far the exploration got."""

    in_sandbox: bool = False
    calls: int = 0
    reached: list[str] = []
    """The tools that gave a result."""
    not_reached: dict[str, str] = {}
    """The tools that were tried and gave none, each with its last error."""
    arguments_not_reached: dict[str, list[str]] = {}
    """For a tool that gave a result, the optional arguments and `enum` values that no working call had."""
    ended_early: str = ""
    """Why it could not try all that it meant to."""


class Facts(Record):
    """What was learned about a target, other than faults."""

    server: dict[str, str] = {}
    """Any of name, version, framework, transport and url."""
    revisions: dict[str, str | None] = {}
    """For each revision asked for, the one agreed, or null if the server refused."""
    tools: dict[ToolUse, list[str]] = {}
    """`callable` with any arguments; `called` and `verified` directly; called through the `adapter`; picked by a real `model`.

    Those that have `succeeded` gave a result without an error.
    `allow` would add the `allowable` ones to the callable, and `allow_read_only` the `read_only` ones.
    """
    tool_records: list[ToolRecord] = []
    not_repeated: list[str] = []
    """The tools whose declared calls were made only once, because nothing says that they are harmless."""
    excused: list[str] = []
    """Each problem that is no finding, as `CHECK for SUBJECT`: the sandbox may have caused it, or a wider one stands for it."""
    tool_tokens: int = 0
    """About how many tokens the tool list adds to each request to a model."""
    unit_tests: list[UnitTest] = []
    model: Literal["live", "replayed", "stale", "scripted"] | None = None
    """`stale`: a recording was to be replayed, and none of it could be."""
    model_name: str = ""
    scenarios: dict[str, ScenarioRun] = {}
    """By item id."""
    explored: Reach | None = None
    soak: Soaked | None = None
    coverage: Coverage | None = None
    """The server's own lines, if they were to be measured and it was started."""
    unavailable: str = ""
    """Why an optional target did not run, and what to install."""
    sections: dict[str, Section] = {}
    """What else features have to say, by a label of up to eight letters."""

    @property
    def tools_called(self) -> set[str]:
        """The tools that any client or model has called."""
        return {name for use in ("called", "succeeded", "adapter", "model") for name in self.tools.get(use, [])}

    def used(self, use: ToolUse, *names: str) -> None:
        self.tools[use] = list(dict.fromkeys([*self.tools.get(use, []), *names]))

    def absorb(self, other: "Facts") -> None:
        """Add another run's facts. Tables are joined, and any other value that it has takes the place of ours."""
        for name, value in other:
            if name not in ("tools", "tool_records", "coverage", "model", "model_name") and value:
                setattr(self, name, getattr(self, name) | value if isinstance(value, dict) else value)
        for use, names in other.tools.items():
            self.used(use, *names)
        fewest_calls_first = sorted([*other.tool_records, *self.tool_records], key=lambda record: len(record.calls))
        self.tool_records = list({record.name: record for record in fewest_calls_first}.values())
        if other.coverage:
            self.coverage = other.coverage.plus(self.coverage)
        if other.model and (self.model is None or other.model != "scripted"):
            self.model, self.model_name = other.model, other.model_name


class Accepted(Record):
    """An entry of a baseline."""

    target: str
    check: str
    subject: str = ""
    layer: Stage = "layer2"
    found_by: str = ""
    found_with: ItemOptions | None = None
    """If it took options to find it, those options, with the check whose item found it in `found_by`."""

    @property
    def title(self) -> str:
        return f"{self.check} for {self.subject}" if self.subject else self.check

    def covers(self, finding: Finding) -> bool:
        return (self.check, self.subject) == (finding.check, finding.subject)


class TargetResult(Record):
    name: str
    verdict: Verdict = "not_run"
    layer: Stage | None = None
    cause: Finding | None = None
    layers: dict[Stage, Status] = {}
    findings: list[Finding] = []
    items: list[Item] = []
    facts: Facts = Field(default_factory=Facts)
    baseline: list[Accepted] = []
    ignored: dict[Stage, list[str]] = {}
    """The checks in `ignore` that would have judged something which the user has declared or written."""


class Update(Record):
    """What has been learned about a target since the last update. It travels on pytest's reports, and is not stored."""

    items: list[Item] = []
    findings: list[Finding] = []
    facts: Facts | None = None


class Shard(Record):
    index: int
    count: int


class Result(Record):
    format: int = FORMAT
    partial: bool = False
    """The run was narrowed, so some of its checks were not planned."""
    targets: list[TargetResult] = []
    started: str = ""
    """In ISO 8601."""
    seconds: float = 0
    versions: dict[str, str] = {}
    config: str = ""
    """The configuration file, relative to where the run was started. Empty for a run without one."""
    config_digest: str = ""
    """Tells whether two results come from the same settings."""
    gate: Gate | None = None
    """What the configuration requires. It is kept so that merged results are held to it."""
    shard: Shard | None = None
    all_targets: list[str] = []
    """Every configured target, including those of other shards."""
    missing_shards: list[Shard] = []
    """The shards that a merge was not given."""

    @property
    def passed(self) -> bool:
        verdicts = {target.verdict for target in self.targets}
        return "passed" in verdicts and verdicts <= {"passed", "not_run"} and not self.missing_shards
