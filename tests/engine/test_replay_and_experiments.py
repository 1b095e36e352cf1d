"""The replay, the experiment and the shrinker, each against a script instead of a server."""

import asyncio
import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from mcp_layers.clients.base import Attempt
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.frames import parse
from mcp_layers.engine.calls.experiment import Proof, experiment
from mcp_layers.engine.calls.replay import trace
from mcp_layers.engine.calls.shrinker import Shrinker
from mcp_layers.engine.permissions import Permissions
from mcp_layers.engine.request import Sent, declared_call
from mcp_layers.model.problem import NotApplicable
from mcp_layers.model.settings import Call, RunOptions, Target

OPEN = {"tool": "open", "name": "open"}
PAY = {"tool": "pay", "arguments_from": {"id": "open.id"}}


def replayed(calls, opened, is_error=False, error_pattern=None):
    """The tool and the arguments of each call that is sent, when `open` answers with this text."""

    async def send(request):
        result = {"content": [{"type": "text", "text": opened}], "isError": is_error}
        response = parse(json.dumps({"jsonrpc": "2.0", "id": 1, "result": result}).encode())
        exchange = Exchange(None, "", "", sent={"method": request.method}, response=response)
        return Sent.of(request, Attempt(requests=[exchange]), error_pattern)

    server = SimpleNamespace(permissions=Permissions(lambda: Target(command=["server"]), RunOptions(folder=Path())))
    sequence = [declared_call(call["tool"], Call(**call)) for call in calls]
    return [(sent.tool, sent.request.arguments) for sent in asyncio.run(trace(server, sequence, send))]


def test_a_replay_passes_on_what_it_has_got_itself():
    assert replayed([OPEN | {"json": {"id": 1}}, PAY], '{"id": 7}') == [("open", {}), ("pay", {"id": 7})]


@pytest.mark.parametrize("answer", [("{}",), ('{"id": 7}', True), ('{"id": "oops"}', False, "oops")])
def test_a_call_whose_value_has_not_come_is_left_out_and_the_others_go_on(answer):
    assert replayed([OPEN, PAY, {"tool": "other"}], *answer) == [("open", {}), ("other", {})]


def test_a_flow_goes_on_from_an_error_that_is_declared():
    assert replayed([OPEN | {"error": True}, PAY], '{"id": 7}', True)[1] == ("pay", {"id": 7})


def scripted(log, name, script):
    """x shows the fault, a dot does not, and ? cannot be played. The script repeats."""
    turns = itertools.cycle(script)

    async def play():
        log.append(name)
        turn = next(turns)
        if turn == "?":
            raise NotApplicable
        return turn == "x"

    return play


@pytest.mark.parametrize(
    ("treatment", "control", "how", "proof", "played"),
    [
        ("x", ".", {}, Proof.SHOWN, "TC"),
        ("x", ".", {"confirmations": 2, "controls": 2}, Proof.SHOWN, "TCCTCC"),
        ("x", "x", {"confirmations": 3}, Proof.BY_ITSELF, "TC"),
        ("x", "..x", {"confirmations": 3}, Proof.BY_ITSELF, "TCTCTC"),
        ("x.", ".", {"confirmations": 3}, Proof.NOT_AGAIN, "TCTC"),
        ("x.", ".", {"confirmations": 2, "tries": 5}, Proof.SHOWN, "TCTCTC"),
        (".", ".", {"confirmations": 2, "tries": 5}, Proof.NOT_AGAIN, "TCTCTCTC"),
        ("?", ".", {}, Proof.NOT_AGAIN, "TC"),
        ("x", "?", {}, Proof.NO_CONTROL, "TC"),
        (None, ".x", {"controls": 2}, Proof.BY_ITSELF, "CC"),
    ],
)
def test_an_experiment_takes_turns_and_stops_when_it_knows(treatment, control, how, proof, played):
    log = []
    found = asyncio.run(
        experiment(treatment=treatment and scripted(log, "T", treatment), control=scripted(log, "C", control), **how)
    )
    assert (found, "".join(log)) == (proof, played)


def shrunk(steps, needed, seconds=1000, by_kind=False):
    """The fault shows once the `needed` steps have come in order. Each try takes a second."""
    now = 0

    async def play(tried):
        nonlocal now
        now += 1
        missing = list(needed)
        for count, step in enumerate(tried, 1):
            if step == missing[0]:
                missing.pop(0)
            if not missing:
                return count
        return None

    async def shrink():
        shrinker = Shrinker(play, seconds, lambda: now)
        if await shrinker.shows(list(steps)):
            await (shrinker.leave_out_kinds(str.lower) if by_kind else shrinker.leave_out_steps())
        return "".join(shrinker.best)

    return asyncio.run(shrink()), now


@pytest.mark.parametrize("needed", ["a", "z", "cq", "amz", "xyz"])
def test_the_shrinker_keeps_only_the_steps_that_matter(needed):
    assert shrunk("abcdefghijklmnopqrstuvwxyz", needed)[0] == needed


def test_steps_of_one_kind_are_left_out_together():
    steps, tries = shrunk("aAbBcC" * 50, "bbB", by_kind=True)
    assert (steps, tries <= 6) == ("bBbB", True)


def test_the_shrinker_stops_at_its_deadline_with_steps_that_still_show_the_fault():
    steps, tries = shrunk("abcdefghijklmnopqrstuvwxyz", "az", seconds=4)
    assert tries == 5 and steps[0] + steps[-1] == "az" and 2 < len(steps) < 26


def test_steps_that_show_nothing_are_not_kept():
    assert shrunk("abc", "ca") == ("", 1)
