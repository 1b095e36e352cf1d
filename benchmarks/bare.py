"""What a person would write without us: the sample's unit tests, one start, and its calls through the client and an agent."""

import asyncio
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

SAMPLE = Path(__file__).resolve().parents[1] / "targets/python"
CALLS: list[tuple[str, dict[str, Any]]] = [
    ("calculate", {"a": 18, "b": 7, "operation": "multiply"}),
    ("calculate", {"a": 1, "b": 0, "operation": "divide"}),
    ("getCityInfo", {"city": "杭州"}),
]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def await_port(port: int) -> None:
    while True:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.02)


async def make_calls(url: str | None) -> None:
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport
    from langchain.agents import create_agent
    from langchain.mcp import MCPAdapter
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, *_: Any, **__: Any) -> Any:
            return self

    async with Client(url or StdioTransport(sys.executable, ["server.py"], cwd=str(SAMPLE), keep_alive=False)) as client:
        await client.list_tools()
        for name, arguments in CALLS:
            await client.call_tool_mcp(name, arguments)
        async with MCPAdapter(client) as adapter:
            tools = await adapter.list_tools()
            for name, arguments in CALLS:
                asks = AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "1"}])
                agent = create_agent(Scripted(messages=iter([asks, AIMessage("Done.")])), tools)
                assert (await agent.ainvoke({"messages": [("user", "Go on.")]}))["messages"][2].content


async def one_call() -> None:
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport

    async with Client(StdioTransport(sys.executable, ["server.py"], cwd=str(SAMPLE), keep_alive=False)) as client:
        assert (await client.call_tool(*CALLS[0])).data == 126


def python_sample(transport: str) -> None:
    if transport == "one-call":
        return asyncio.run(one_call())
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=out/unit.xml"], cwd=SAMPLE, check=True)
    if transport == "stdio":
        return asyncio.run(make_calls(None))
    port = free_port()
    with subprocess.Popen([sys.executable, "server.py", "--port", str(port)], cwd=SAMPLE) as server:
        try:
            await_port(port)
            asyncio.run(make_calls(f"http://127.0.0.1:{port}/mcp"))
        finally:
            server.terminate()
    return None


def spring_sample() -> None:
    project, port = SAMPLE.with_name("spring-ai"), free_port()
    subprocess.run(["mvn", "-B", "test"], cwd=project, check=True)
    with subprocess.Popen(["java", "-jar", next(project.glob("target/*.jar")), f"--server.port={port}"]) as server:
        await_port(port)
        server.terminate()


if __name__ == "__main__":
    spring_sample() if sys.argv[1] == "spring" else python_sample(sys.argv[1])
