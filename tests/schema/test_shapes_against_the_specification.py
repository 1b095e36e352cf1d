"""Our description of the messages gives the same verdicts as the official schemas, where a copy of those is at hand."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import jsonschema_rs
import pytest
from mcp_layers.model.revisions import ALL, MODERN
from mcp_layers.schema.arguments import sample_arguments
from mcp_layers.schema.shapes import message_violations, result_violations
from rich_messages import INPUT_REQUIRED, MESSAGES, RESULTS

ROOT = Path(__file__).parents[2]
OFFICIAL = ROOT.parent / "shared" / "mcp-schema"
EVERYTHING = ROOT / "targets/interop/node_modules/@modelcontextprotocol/server-everything/dist/index.js"

pytestmark = pytest.mark.skipif(not OFFICIAL.is_dir(), reason="needs the official schemas")

REPLACEMENTS = [None, True, -1, 2, 0.5, "other", [], ["a"], [1], {}]
EMPTY = {"PingResult", "SetLevelResult", "SubscribeResult"}


@cache
def definitions(revision):
    document = json.loads((OFFICIAL / f"{revision}.json").read_text(encoding="utf-8"))
    section = "$defs" if "$defs" in document else "definitions"
    if "JSONValue" in document[section]:
        # The published file leaves null and fractions out of "any JSON value", which its TypeScript source has.
        document[section]["JSONValue"] = {}
    return document, section


@cache
def official(revision, name):
    document, section = definitions(revision)
    if name not in document[section]:
        return None
    return jsonschema_rs.validator_for({**document, "$ref": f"#/{section}/{name}"}, offline=True, validate_formats=False)


@cache
def name_of(revision, method):
    document, section = definitions(revision)
    named = (
        name for name, entry in document[section].items() if entry.get("properties", {}).get("method", {}).get("const") == method
    )
    return next(named, None)


def result_name(revision, method, result):
    if (name := name_of(revision, method)) is None:
        return None
    fields = result if isinstance(result, dict) else {}
    if revision == MODERN and isinstance(fields.get("resultType"), str) and fields["resultType"] != "complete":
        return "InputRequiredResult" if fields["resultType"] == "input_required" else "Result"
    if method == "tools/call" and "task" in fields and "content" not in fields and official(revision, "CreateTaskResult"):
        return "CreateTaskResult"
    name = name.replace("Request", "Result")
    return "Result" if name in EMPTY else name


def mutations(value):
    """The value with each of its parts, in turn, replaced or removed. Long lists are sampled."""
    yield from REPLACEMENTS
    if isinstance(value, dict):
        yield {**value, "unheard-of": None}
        for key, item in value.items():
            yield {name: other for name, other in value.items() if name != key}
            yield from ({**value, key: changed} for changed in mutations(item))
    elif isinstance(value, list):
        for index, item in enumerate(value[:6]):
            yield from ([*value[:index], changed, *value[index + 1 :]] for changed in mutations(item))


def verdicts(revision, results, messages):
    """The official verdict, ours, and what was judged."""
    for method, original in results:
        for result in (original, *mutations(original)):
            if name := result_name(revision, method, result):
                yield official(revision, name).is_valid(result), not result_violations(revision, method, result), (method, result)
    for method, original in messages:
        name = name_of(revision, method)
        if name and (revision != MODERN or method.startswith("notifications/")):
            bare = {"jsonrpc": "2.0", "method": method, **({} if method.startswith("notifications/") else {"id": 1})}
            for message in (bare, *({**bare, "params": params} for params in (original, *mutations(original)))):
                yield official(revision, name).is_valid(message), not message_violations(revision, message), message


def assert_agreement(revision, results, messages):
    judged = list(verdicts(revision, results, messages))
    assert [(theirs, what) for theirs, ours, what in judged if theirs != ours][:3] == []
    valid = sum(theirs for theirs, _, _ in judged)
    print(f"{revision}: {len(judged)} compared, {valid} valid")
    assert min(valid, len(judged) - valid) > 100


@pytest.mark.parametrize("revision", ALL)
@pytest.mark.slow
def test_agrees_on_messages_with_every_field(revision):
    assert_agreement(revision, RESULTS + (INPUT_REQUIRED if revision == MODERN else []), MESSAGES)


def record(command, revision, tools):
    """The results and other messages that a stdio server sends while all that it offers is used."""
    results, messages = [], []
    meta = {"progressToken": "p"}
    if revision == MODERN:
        meta |= {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:

        def ask(method, **params):
            request = {"jsonrpc": "2.0", "id": len(results), "method": method, "params": {**params, "_meta": meta}}
            print(json.dumps(request), file=process.stdin, flush=True)
            while "method" in (reply := json.loads(process.stdout.readline())):
                messages.append((reply["method"], reply.get("params", {})))
            results.append((method, reply["result"]))
            return reply["result"]

        try:
            if revision == MODERN:
                ask("server/discover")
            else:
                hello = ask("initialize", protocolVersion=revision, capabilities={}, clientInfo={"name": "test", "version": "1"})
                assert hello["protocolVersion"] == revision
                print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=process.stdin, flush=True)
            for tool in ask("tools/list")["tools"]:
                if tools is None or tool["name"] in tools:
                    ask("tools/call", name=tool["name"], arguments=sample_arguments(tool["inputSchema"]))
            ask("resources/read", uri=ask("resources/list")["resources"][0]["uri"])
            ask("resources/templates/list")
            ask("prompts/get", name=ask("prompts/list")["prompts"][0]["name"])
        finally:
            process.kill()
    return results, messages


@pytest.mark.parametrize("revision", ALL)
def test_agrees_on_traffic_from_fastmcp(revision):
    if revision == MODERN:
        pytest.importorskip("mcp_types")
    assert_agreement(revision, *record([sys.executable, Path(__file__).with_name("varied_server.py")], revision, None))


@pytest.mark.skipif(not EVERYTHING.exists(), reason="needs the third-party servers in targets/interop")
@pytest.mark.parametrize("revision", ALL[:-1])
def test_agrees_on_traffic_from_the_typescript_sdk(revision):
    local = {"echo", "get-tiny-image", "get-annotated-message", "get-resource-links", "get-structured-content"}
    assert_agreement(revision, *record(["node", EVERYTHING, "stdio"], revision, local))
