"""An argument has an effect, on the result or on the request to the API, where it arrives whole."""

import json
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from mcp_layers.engine.explore.confirm import Doubt
from mcp_layers.engine.explore.entries import data_of, names_in
from mcp_layers.engine.explore.explored import Explored
from mcp_layers.engine.explore.relation import relation
from mcp_layers.engine.explore.steps import A_NEW_WORD, NEW, Step, Value
from mcp_layers.engine.explore.tools import Slot
from mcp_layers.engine.explore.words import IDS, NAMES, PATHS, SEARCHES, Role
from mcp_layers.model.problem import require, show
from mcp_layers.runtime.upstream.messages import UpstreamRequest

# These tell the server about the call, and not what to do.
_ASIDES = {"reason", "context", "intent", "purpose", "thought", "explanation", "session", "request", "trace", "token", "cursor"}
_ASIDES |= {"dummy", "random", "unused", "format", "language", "locale", "timezone", "encoding", "idempotency", "confirm"}
_ASIDES |= {"exclude", "ignore", "omit", "skip", "except", "not", "without", "highlight"}
_PARTS_OF_AN_ADDRESS = PATHS | {"url", "uri", "endpoint", "param", "route", "link"}
_OPPOSITES = [{"asc", "desc"}, {"ascending", "descending"}, {"newest", "oldest"}]
_TAIL = "zend"


def _selecting(tool: Explored) -> list[Slot]:
    """Return the arguments of a reader that can hardly be there for nothing."""
    slots = [slot for slot in tool.slots if tool.role is Role.READS and not _ASIDES & {*slot.words}]
    slots = [slot for slot in slots if not re.search(r"(?i)ignored|unused|deprecated|dummy|no effect", slot.description)]
    has_a_sort_key = sum(bool({"sort", "order"} & {*slot.words}) for slot in slots) > 1
    found = []
    for slot in slots:
        selects = not slot.options or slot.words[-1] in SEARCHES | NAMES | IDS or bool(tool.working.upstream)
        reverses = any(pair <= {str(choice).lower() for choice in slot.choices} for pair in _OPPOSITES) and not has_a_sort_key
        if (slot.is_text and selects) or reverses:
            found.append(slot)
    return found


@relation("behaviour.argument-matters", each=_selecting)
async def argument_matters(tool: Explored, slot: Slot) -> Doubt | None:
    """An argument that says what to read, or in which direction, changes the result."""
    usual = tool.value_that_worked(slot)
    require(usual, "no value has worked for it")
    if tool.creator and not tool.working.upstream:
        await tool.creator.create()
        await tool.creator.create()
    first = await tool.call_with({slot: usual})
    require(not first.met_a_made_up_reply and _holds_several(first), "the result holds too little to tell")
    other = first
    for value in [choice for choice in slot.choices if choice != first.values[slot.place].value] or [A_NEW_WORD]:
        other = await tool.attempt({slot: value})
        if not other.worked or other.upstream_texts != first.upstream_texts or not _is_the_same(first, other, slot):
            return None
    values = " and for ".join(show(step.values[slot.place].value, 60) for step in (first, other))
    message = f"{slot.name} has no effect on {tool.name}, which returns the same entries for {values}"
    return tool.doubt(message, first, other, about=slot, hint="Use the argument, or take it out of the schema.")


def _holds_several(step: Step) -> bool:
    if step.is_hollow or data_of(step.reply) is not None:
        return len(step.entries) > 1
    names = names_in(step.text)
    return len(step.entries) > 1 or (len(names) > 1 and all(name.count(" ") < 2 for name in names))


def _is_the_same(first: Step, other: Step, slot: Slot) -> bool:
    """A result may repeat the argument in its heading. Anywhere else that is an effect, as in "Hello, Ada"."""
    usual, changed = (str(step.values[slot.place].value) for step in (first, other))
    if first.text == other.text:
        return True
    if first.text != other.text.replace(changed, usual):
        return False
    heading, _, rest = other.text.partition("\n")
    listed = [entry.text for entry in other.entries] or names_in(rest if rest and changed in heading else other.text)
    return len(listed) > 1 and not any(changed in one for one in listed)


def _sent_on(tool: Explored) -> list[Slot]:
    is_a_write = tool.role is not Role.READS and any(request.method != "GET" for request in tool.working.upstream)
    texts = tool.free_texts
    slots = [slot for slot in tool.slots if slot in texts or (slot.choices and slot.form.type == "string")]
    return (
        [slot for slot in slots if not _ASIDES & {*slot.words} and not {"output", "response"} & {*slot.words}]
        if is_a_write
        else []
    )


@relation("behaviour.argument-sent", each=_sent_on)
async def argument_sent(tool: Explored, slot: Slot) -> Doubt | None:
    """A tool that writes to an API sends it each argument."""
    assert tool.copy
    one, other = slot.choices[:2] if len(slot.choices) > 1 else (A_NEW_WORD, A_NEW_WORD)
    first = await tool.call_with({slot: one})
    fixed = {each: Value(first.values[each.place].value) for each in tool.slots if first.values.get(each.place, Value(0)).word}
    with tool.copy.observing() as effects:
        second = await tool.call_with({**fixed, slot: other})
    # After a reply that we made up, the request with the argument may never have been reached.
    require(second.upstream and not any(request.got_a_made_up_reply for request in second.upstream[:-1]), "it got no real reply")
    if effects.files or second.upstream_texts != first.upstream_texts or (slot.choices and second.text != first.text):
        return None
    message = f"{tool.name} never sends {slot.name} to its API: {second.upstream[-1]} is the same for any value"
    return tool.doubt(message, first, second, about=slot, despite_the_sandbox=True)


def _in_requests(tool: Explored) -> list[Slot]:
    sends = any(step.upstream for step in tool.exploration.steps_of(tool.tool))
    return [slot for slot in tool.slots if sends and slot.is_text and not _PARTS_OF_AN_ADDRESS & {*slot.words}]


@relation("behaviour.argument-escaped", each=_in_requests, needs_a_result=False)
async def argument_escaped(tool: Explored, slot: Slot) -> Doubt | None:
    """An argument arrives whole in the request to the API, with the characters that mean something in a URL or in JSON."""
    arrived = False
    for special in ("&x=1?y#", '"'):
        step = await tool.attempt({slot: Value("", template=f"{NEW}{special}{_TAIL}")})
        word, value = step.values[slot.place].word, step.values[slot.place].value
        for request in (request for request in step.upstream if word in f"{request.url} {request.text}"):
            arrived = True
            # A server that splits a text into words, or takes such characters out, does so on purpose.
            is_raw = f"{word}{special[0]}" in f"{request.url} {request.text}" or _TAIL not in f"{request.url} {request.text}"
            if is_raw and not any(word in part and _TAIL in part for part in _parts_of(request)):
                message = f"{tool.name} does not escape {slot.name}: {show(value)} does not arrive whole in {request}"
                hint = "Encode the value for its place in the request. As it is, a caller can change what is requested."
                return tool.doubt(message, step, about=slot, hint=hint, despite_the_sandbox=True)
    require(arrived, "the argument is not sent on")
    return None


def _parts_of(request: UpstreamRequest) -> list[str]:
    """Return the values in a request as the API would read them."""
    url, kind = urlsplit(request.url), request.headers.get("content-type", "")
    parts = [*map(unquote, url.path.split("/")), *(value for _, value in parse_qsl(url.query))]
    if "json" in kind and "ndjson" not in kind:
        try:
            return [*parts, json.dumps(request.json())]
        except ValueError:
            return parts
    return [*parts, *(value for _, value in parse_qsl(request.text))] if request.is_a_form else [*parts, request.text]
