"""Each fault for which a real server fails, shown with plain requests and none of our checks."""

import json
import queue
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx2
import pytest
from support.project import ROOT, environment

CONFIG = ROOT / "targets/interop/mcp-layers.toml"
ACCEPT = {"Accept": "application/json, text/event-stream"}


@contextmanager
def served(target, **env):
    command = ["mcp-layers", "serve", target, "--config", CONFIG]
    env = environment(SAMPLES_OPTIONAL="false", **env)
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def initialize(**capabilities):
    client = {"name": "plain", "version": "1"}
    return request(0, "initialize", protocolVersion="2025-06-18", capabilities=capabilities, clientInfo=client)


def test_spring_ai_1_stateless_fails_on_discover_and_on_current_capabilities():
    with served("spring-ai-1-stateless") as process, httpx2.Client(headers=ACCEPT, trust_env=False, timeout=60) as client:
        url = process.stdout.readline().strip()
        assert "result" in client.post(url, json=initialize()).json()
        assert client.post(url, json=request(1, "server/discover")).status_code == 500
        for capabilities in ({"sampling": {"tools": {}}}, {"elicitation": {"form": {}}}):
            assert "Unrecognized field" in client.post(url, json=initialize(**capabilities)).json()["error"]["message"]


def test_quarkus_answers_a_notification():
    with served("quarkus-http") as process, httpx2.Client(headers=ACCEPT, trust_env=False, timeout=60) as client:
        url = process.stdout.readline().strip()
        client.headers["Mcp-Session-Id"] = client.post(url, json=initialize()).headers["Mcp-Session-Id"]
        assert client.post(url, json={"jsonrpc": "2.0", "method": "notifications/initialized"}).status_code == 202
        progress = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": 1, "progress": 1}}
        assert client.post(url, json=progress).json()["error"]["code"] == -32601


def test_spring_ai_1_on_stdio_loses_replies_that_overlap():
    with served("spring-ai-1-stdio") as process:
        lines = queue.Queue()
        threading.Thread(target=lambda: [*map(lines.put, process.stdout), lines.put("")], daemon=True).start()

        def answered(*messages, timeout):
            """How many replies come, before the server falls silent or ends."""
            process.stdin.write("".join(f"{json.dumps(message)}\n" for message in messages))
            process.stdin.flush()
            for count in range(due := sum("id" in message for message in messages)):
                try:
                    if not lines.get(timeout=timeout):
                        return count
                except queue.Empty:
                    return count
            return due

        def call(id):
            return request(id, "tools/call", name="calculate", arguments={"a": 18, "b": 7, "operation": "multiply"})

        assert answered(initialize(), timeout=900) == 1
        assert answered({"jsonrpc": "2.0", "method": "notifications/initialized"}, call(1), timeout=60) == 1
        assert all(answered(call(id), timeout=60) for id in range(2, 50))
        # It is a race, which a burst need not lose.
        assert any(answered(*map(call, range(first, first + 8)), timeout=20) < 8 for first in range(100, 8100, 8))


SLOW_TOOL = """
import sys, time, fastmcp
server = fastmcp.FastMCP()

@server.tool
def slow() -> str:
    print("running", file=sys.stderr, flush=True)
    time.sleep(1)
    return "done"

server.run(show_banner=False, log_level="ERROR")
"""


@pytest.mark.parametrize(("venv", "survives"), [(".venv", True), (".venv-adapters", False)])
def test_only_fastmcp_3_stops_serving_when_a_tool_in_a_thread_is_cancelled(venv, survives):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([ROOT / venv / "bin/python", "-c", SLOW_TOOL], **pipes, text=True, bufsize=1) as process:

        def send(message):
            print(json.dumps(message), file=process.stdin)

        send(initialize())
        assert "result" in json.loads(process.stdout.readline())
        send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        send(request(1, "tools/call", name="slow", arguments={}))
        assert "running\n" in process.stderr
        send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
        time.sleep(3)
        send(request(2, "ping"))
        time.sleep(1)
        replies, log = process.communicate()
    assert (2 in [json.loads(line)["id"] for line in replies.splitlines()]) == survives, log


def test_python_sdk_1_exits_when_the_work_of_a_cancelled_task_ends():
    with served("tasks-python-sdk", UNGUARDED="1") as process:

        def ask(message):
            print(json.dumps(message), file=process.stdin, flush=True)
            return next(reply["result"] for reply in map(json.loads, process.stdout) if reply.get("id") == message["id"])

        ask(initialize())
        task = ask(request(1, "tools/call", name="brew", arguments={"tea": "mint"}, task={"ttl": 60_000}))["task"]
        assert ask(request(2, "tasks/cancel", taskId=task["taskId"]))["status"] == "cancelled"
        # It notices only when its read of stdin returns, so it is pinged until it stops answering.
        with pytest.raises((StopIteration, BrokenPipeError)):
            for id in range(3, 30):
                time.sleep(1)
                ask(request(id, "ping"))
