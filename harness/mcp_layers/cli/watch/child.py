"""One run of pytest in a child process, and what the loop learns of it."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import pytest

from mcp_layers.cli import explain_in_one_line, streams
from mcp_layers.cli.watch.memory import Memory
from mcp_layers.model.result import Finding
from mcp_layers.plugin.verdicts import destinations

Check = Callable[[list[str], list[object]], int]
"""One run, with more arguments and plugins for pytest."""

_ENDINGS = (signal.SIGINT, signal.SIGTERM)


@dataclass(eq=False)
class Round:
    """What the loop learns of a run. It is a pytest plugin there."""

    status: int = int(pytest.ExitCode.INTERNAL_ERROR)
    ended: int = 0
    """When the servers had been stopped, in nanoseconds."""
    failures: dict[str, list[Finding]] = field(default_factory=dict)
    """The findings of each target that did not pass, with the cause first."""
    memory: Memory = field(default_factory=Memory)
    reports: list[Path] = field(default_factory=list)
    """Where the reports went, which pytest's own settings may decide."""

    def pytest_runtest_logstart(self) -> None:
        # The gap closes when the round has a result.
        self.memory.has_a_gap = True

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        self.ended = time.time_ns()

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        verdicts = config.pluginmanager.get_plugin("mcp-layers-verdicts")
        self.reports = destinations(config).with_alternatives if verdicts else []
        if not (verdicts and verdicts.result):
            return
        self.memory = Memory()
        for target in verdicts.result.targets:
            self.memory.note(target, verdicts.invocation.settings.targets[target.name])
            if target.cause:
                self.failures[target.name] = [target.cause, *(one for one in target.findings if one.effect == "fails")]


def run(processes: Any, check: Check, words: list[str], *, silent: bool) -> Round:
    ours, theirs = multiprocessing.Pipe()
    process = processes.Process(target=_in_the_child, args=(check, words, silent, theirs))
    process.start()
    theirs.close()
    try:
        outcome: Round = ours.recv()
        return outcome
    except EOFError:
        process.join()
        print(f"mcp-layers: the round ended early, with status {process.exitcode}", file=sys.stderr)
        return Round(memory=Memory(has_a_gap=True))
    except KeyboardInterrupt:
        with suppress(OSError):
            ours.send("stop")
        # It stops its servers and tears its fixtures down. A second Ctrl-C does not wait for that.
        with suppress(EOFError, OSError):
            ours.recv()
        raise
    finally:
        # A thread that a test has left running would keep it alive.
        process.join(1)
        process.kill()
        process.join()
        ours.close()


def _in_the_child(check: Check, words: list[str], silent: bool, line: Connection) -> None:
    outcome = Round()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        for number in _ENDINGS:
            signal.signal(number, _interrupt_once)
        threading.Thread(target=_follow_the_loop, args=(line,), daemon=True).start()
        streams.prepare()
        if silent:
            os.environ.pop("GITHUB_STEP_SUMMARY", None)
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        try:
            # Some of pytest's plugins have been imported already.
            outcome.status = int(check([*words, "-W", "ignore::pytest.PytestAssertRewriteWarning"], [outcome]))
        except Exception as error:
            print(f"mcp-layers: {explain_in_one_line(error)}", file=sys.stderr)
        sys.stdout.flush()
        line.send(outcome)


def _interrupt_once(*_: object) -> None:
    """Ctrl-C comes both from the terminal and through the loop, and the second must not break into the clearing up."""
    for number in _ENDINGS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _follow_the_loop(line: Connection) -> None:
    """Interrupt this round when the loop says so, or dies."""
    parent = multiprocessing.parent_process()
    assert parent
    wait([line, parent.sentinel])
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        # A signal to the process can go to another thread, and leave the main one asleep.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
