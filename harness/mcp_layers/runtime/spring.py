"""Finds where a Spring Boot application serves MCP, by watching it start.

Its banner tells its settings, as Boot itself has resolved them. Its log tells its routes. What answers decides.
"""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from mcp_layers.model.settings import Transport
from mcp_layers.runtime.backend import Server
from mcp_layers.runtime.endpoints import LOOK_SECONDS, Endpoint, answers_at, first_that_answers

_MARK = "mcp-layers-asks"
_MCP = "spring.ai.mcp.server."
_ASKED = [
    *(_MCP + name for name in ("stdio", "protocol", "sse-endpoint", "streamable-http.mcp-endpoint", "modern.mcp-endpoint")),
    *(f"server.ssl.{name}" for name in ("enabled", "key-store", "bundle", "certificate")),
    *("server.servlet.context-path", "spring.mvc.servlet.path", "spring.webflux.base-path"),
    *("management.server.port", "spring.main.web-application-type"),
]
BANNER = "".join(f"{_MARK} {name}=${{{name}:}}\n" for name in _ASKED) + f"{_MARK} done=true\n"

_WEB_SERVER = re.compile(r"/(?:tomcat-embed-core|jetty-server|undertow-core|reactor-netty-http)-[^/]*\.jar$")
_ROUTE = re.compile(r"\((?:POST && (/\S*)\) -> \S*(?:Streamable|Stateless)|GET && (/\S*)\) -> \S*Sse)ServerTransport")
_CONTEXT_PATH = re.compile(r" started on port.* with context path '(.*)'")
_HANDSHAKE = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "mcp-layers", "version": "1"}}


class Libraries(NamedTuple):
    web_server: bool
    servlets: bool
    actuator: bool


def libraries(jar: Path) -> Libraries:
    with ZipFile(jar) as archive:
        names = archive.namelist()
    servlets, actuator = (any(part in name for name in names) for part in ("/spring-webmvc-", "/spring-boot-actuator-"))
    return Libraries(any(map(_WEB_SERVER.search, names)), servlets, actuator)


def options_to_tell(banner: str) -> list[str]:
    """For the JVM. `banner` is the path of a file that holds BANNER."""
    routes = ",".join(f"_org.springframework.web.{stack}.HandlerMapping.Mappings" for stack in ("servlet", "reactive"))
    logging = [f"-Dlogging.group.mcproutes={routes}", "-Dlogging.level.mcproutes=debug"]
    return ["-Dspring.main.banner-mode=console", f"-Dspring.banner.location=file:{banner}", *logging]


class Watcher:
    """Of an application that was started with `options_to_tell`, with a port and with pipes. Its stdout joins its log."""

    def __init__(self, server: Server, servlets: bool, stated: Transport | None) -> None:
        assert server.stdin and server.stdout
        self._server, self._servlets, self._stated = server, servlets, stated
        self._said: dict[str, str] = {}
        self._answered_on_stdio = False
        self._stdin, self._reading = server.stdin, asyncio.create_task(self._read(server.stdout))
        server.stdin = server.stdout = None
        if not stated:
            request = {"jsonrpc": "2.0", "id": _MARK, "method": "initialize", "params": _HANDSHAKE}
            self._stdin.write(json.dumps(request).encode() + b"\n")

    async def _read(self, stdout: asyncio.StreamReader) -> None:
        while not stdout.at_eof():
            with suppress(ValueError):  # A line past the reader's limit is dropped.
                line = await stdout.readline()
                if setting := re.search(rf"{_MARK} ([\w.-]+)=(.*)", text := line.decode("utf-8", "replace")):
                    self._said[setting[1]] = setting[2].strip()
                else:
                    self._answered_on_stdio |= f'"{_MARK}"' in text and '"jsonrpc"' in text
                    self._server.log.write(line)

    def _setting(self, name: str, default: str = "") -> str:
        return self._said.get(name) or default

    @property
    def has_management_port(self) -> bool:
        return self._setting("management.server.port").lstrip("0").isdigit()

    @property
    def _is_on_stdio(self) -> bool:
        says_so = (
            self._setting(_MCP + "stdio").lower() == "true" or self._setting("spring.main.web-application-type").lower() == "none"
        )
        return self._stated == "stdio" if self._stated else says_so or self._answered_on_stdio

    @property
    def _has_ended(self) -> bool:
        return self._server.status is not None

    def likeliest(self) -> Endpoint:
        return Endpoint("stdio") if self._is_on_stdio else self._candidates()[0]

    def _candidates(self) -> list[Endpoint]:
        log, protocol = self._server.log.since(), self._setting(_MCP + "protocol", "SSE").upper()
        section = "modern" if protocol == "MODERN" else "streamable-http"
        http = Endpoint("http", self._setting(f"{_MCP}{section}.mcp-endpoint", "/mcp"))
        sse = Endpoint("sse", self._setting(_MCP + "sse-endpoint", "/sse"))
        routes = [Endpoint("http" if post else "sse", post or get) for post, get in _ROUTE.findall(log)]
        routes.sort(key=lambda route: (route.transport == "sse") != (protocol == "SSE"))
        context = found[1] if (found := _CONTEXT_PATH.search(log)) else self._setting("server.servlet.context-path")
        parts = (
            [context, self._setting("spring.mvc.servlet.path")] if self._servlets else [self._setting("spring.webflux.base-path")]
        )
        prefix = "".join(f"/{part.strip('/')}" for part in parts if part.strip("/"))
        has_key = any(self._setting(f"server.ssl.{name}") for name in ("key-store", "bundle", "certificate"))
        scheme = "https" if has_key and self._setting("server.ssl.enabled").lower() != "false" else "http"
        return [
            Endpoint(transport, f"{prefix}/{path.lstrip('/')}", scheme)
            for transport, path, _ in dict.fromkeys([*routes, *([sse, http] if protocol == "SSE" else [http, sse])])
            if self._stated in (None, transport)
        ]

    async def settings_told(self, port: int) -> None:
        """Return at the banner, or at any sign that none will come."""
        while not (self._setting("done") or self._answered_on_stdio or self._has_ended or await answers_at(port)):
            await asyncio.sleep(LOOK_SECONDS)

    async def endpoint(self, port: int, headers: Mapping[str, str]) -> Endpoint:
        """The first that answers. If the application ends, or is up and has none, the likeliest."""
        found = await first_that_answers(self._candidates, port, headers, lambda: self._is_on_stdio or self._has_ended)
        return found or self.likeliest()
