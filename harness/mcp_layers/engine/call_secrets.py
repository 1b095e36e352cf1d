"""Finds the secrets in calls: those that the user has declared, and those that a flow passes on."""

import re

from mcp_layers.clients.exchange import Exchange
from mcp_layers.model.flows import names_in, value_at
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.reply import Reply, written
from mcp_layers.model.secrets import is_secret_argument
from mcp_layers.model.settings import Call, Target


def learn_declared(redactor: Redactor, target: Target) -> None:
    for name, value in target.from_variables:
        # With a secret's name too it is surely one, and so must stay out of recordings as well.
        (redactor if is_secret_argument(name, value) else redactor.of_calls).add_named(name, value)
    steps = [step for scenario in target.scenarios for step in scenario.steps]
    redactor.of_calls.learn_data([entry.arguments for entries in (target.calls, target.prompts, steps) for entry in entries])
    redactor.of_calls.learn_data([target.answers.elicitation, *(read.uri for read in target.reads)])


class PassedOn:
    """Learns from each result that a flow reads, at the moment that it comes, since a finding may quote it at once."""

    def __init__(self, redactor: Redactor, calls: list[Call]) -> None:
        self._redactor = redactor
        self._latest: dict[str, Reply] = {}
        self._readers: dict[str, list[tuple[str, str]]] = {}
        """For each named call, the arguments that take something from its result, with their paths."""
        for call in calls:
            for argument, path in call.arguments_from.items():
                for name in names_in(path):
                    self._readers.setdefault(name, []).append((argument, path))
        self._names: dict[str, list[str]] = {}
        """For each tool, the names of its calls that others read."""
        for call in calls:
            if call.name and call.name in self._readers:
                self._names.setdefault(call.tool, []).append(call.name)

    def note(self, exchange: Exchange) -> None:
        if exchange.method != "tools/call" or exchange.subject not in self._names:
            return
        reply = Reply.of(exchange.reply)
        # Another field than the one that the path names may hold the secret, if the path is wrong.
        self._redactor.of_calls.learn_data([reply.structured, *reply.values])
        if reply.is_error:
            return
        for name in self._names[exchange.subject]:
            self._latest[name] = reply
            for argument, path in self._readers[name]:
                self._learn(argument, path)

    def _learn(self, argument: str, path: str) -> None:
        value = value_at(path, self._latest)
        last_field = re.findall(r"[^\W\d][\w-]*", path)[-1:]
        if any(is_secret_argument(name, written(value)) for name in (argument, *last_field)):
            self._redactor.add_data(argument, value)
