"""Records a target's conversations, replays them, and tells when the recording no longer fits."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from mcp_layers.agent import recording
from mcp_layers.agent.recording import BadRecording, Entry
from mcp_layers.agent.transcript import Transcript
from mcp_layers.engine.layer3.toolbox import Toolbox
from mcp_layers.engine.registry import rule
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Found, Problem, show
from mcp_layers.model.result import Turn
from mcp_layers.runtime.locks import locked

CURRENT = rule(
    "endpoint.recording-current",
    "The recording was made with today's prompts, tools and results.",
    layer="layer3",
    blames_server=False,
)


def stale(target: TargetView, reason: str, actual: str = "") -> Problem:
    model = target.run.model
    assert model
    message = f"the recording {model.recording} is stale: {reason}"
    return Problem(check=CURRENT, message=message, actual=actual, hint="Record it again, with --mcp-model=record.")


class Recorder:
    def __init__(self, target: TargetView, box: Toolbox) -> None:
        run = target.run
        assert run.model and run.model.recording
        self._target, self._run, self._box = target, run, box
        self._name, self._path = run.model.recording, run.options.folder / run.model.recording
        # A test with a fresh server has a run of its own, and must not replace what the others have just recorded.
        self._saved: list[Entry] = run.workspace.shared.setdefault((Recorder, run.name), [])

    def entry(self, prompt: str, system: str | None, only: Collection[str] | None) -> Entry:
        redacted = self._run.redactor.for_stored_files().text
        tools = {name: recording.digest(self._box.listed[name]) for name in self._box.adapted if only is None or name in only}
        return Entry(
            target=self._run.name,
            model=self._run.facts.model_name,
            prompt=redacted(prompt),
            system=redacted(system or ""),
            tools=tools,
            trials=[],
        )

    def as_saved(self, transcript: Transcript) -> list[Turn]:
        turns = [turn for turn in transcript.conversation if turn.role in ("assistant", "tool")]
        whole = [turn for turn in transcript.turns if turn.role in ("assistant", "tool")]
        # Long results are cut, but never what the model said.
        kept = [cut if cut.role == "tool" else said for cut, said in zip(turns, whole, strict=True)]
        return [self._run.redactor.for_stored_files().record(turn) for turn in kept]

    def find(self, wanted: Entry, trials: int) -> Entry:
        """Targets with the same tools can share a conversation. Raise Found."""
        with self._explaining():
            asked = [entry for entry in recording.read(self._path) if entry.asks_the_same(wanted)]
        asked.sort(key=lambda entry: (entry.target != wanted.target, -len(entry.tools)))
        fitting = [entry for entry in asked if entry.tools == wanted.tools]
        if found := next((entry for entry in fitting if len(entry.trials) >= trials), None):
            return found
        if fitting:
            reason = f"it has {len(fitting[0].trials)} of the {trials} trials of {show(wanted.prompt, 100)}"
        elif asked:
            reason = _difference(asked[0].tools, wanted.tools)
        else:
            reason = f"it has no conversation with the prompt {show(wanted.prompt, 100)} and this system prompt"
        raise Found(stale(self._target, reason))

    async def save(self, entry: Entry, transcripts: list[Transcript]) -> None:
        """Save the conversations in place of what earlier runs recorded for this target and prompt."""
        entry.trials = [self.as_saved(transcript) for transcript in transcripts]
        twins = [other for other in self._saved if other.asks_the_same(entry) and other.tools == entry.tools]
        if any(len(twin.trials) >= len(entry.trials) for twin in twins):
            return
        self._saved[:] = [*(other for other in self._saved if other not in twins), entry]
        async with locked(self._path, self._run.workspace):
            with self._explaining():
                earlier = recording.read(self._path) if self._path.exists() else []
                kept = [one for one in earlier if one.target != entry.target or not any(map(one.asks_the_same, self._saved))]
                recording.write(self._path, [*kept, *self._saved])

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except BadRecording as fault:
            hint = "Mend it or delete it, and record" if self._path.exists() else "Record it"
            message = f"the recording {self._name} {fault}"
            raise Found(Problem(check=CURRENT, message=message, hint=f"{hint} with --mcp-model=record.")) from None


def _difference(then: dict[str, str], now: dict[str, str]) -> str:
    changes = {
        "changed": [name for name in now if name in then and now[name] != then[name]],
        "new": [name for name in now if name not in then],
        "gone": [name for name in then if name not in now],
    }
    return "the tools differ (" + "; ".join(f"{how}: {', '.join(names[:10])}" for how, names in changes.items() if names) + ")"
