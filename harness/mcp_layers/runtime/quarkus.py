"""What a Quarkus application serves MCP on, and how it is told where.

Its transports are fixed when it is built, and show in the classes that the build generates. Its log tells the path.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from mcp_layers.model.settings import Transport
from mcp_layers.runtime.endpoints import Endpoint

MAIN_CLASSES = ("io.quarkus.bootstrap.runner.QuarkusEntryPoint", "io.quarkus.runner.GeneratedMain")
"""Of the usual layout, whose jar needs its folder, and of a single jar."""

_PATHS_IN_THE_LOG = re.compile(r"MCP .*endpoints \[streamable: \w+://[^/]+(\S+), SSE: \w+://[^/]+([^\s\]]+)\]")


@dataclass(frozen=True)
class Application:
    has_web_server: bool
    has_http_transport: bool
    has_stdio_transport: bool

    @classmethod
    def of(cls, jar: Path) -> "Application":
        names: list[str] = []
        for path in (jar, jar.parent / "quarkus/generated-bytecode.jar"):
            with suppress(OSError, BadZipFile), ZipFile(path) as archive:
                names += archive.namelist()

        def has_build_step(*steps: str) -> bool:
            return any(f"/{step}Processor$" in name for name in names for step in steps)

        return cls(has_build_step("VertxHttp"), has_build_step("HttpMcpServer", "SseMcpServer"), has_build_step("StdioMcpServer"))

    @property
    def usual_transport(self) -> Transport:
        """A web server without the extension for MCP may serve it through another library."""
        return "http" if self.has_http_transport or (self.has_web_server and not self.has_stdio_transport) else "stdio"

    def options(self, transport: Transport, address: str, port: int) -> list[str]:
        """For the JVM. As system properties, they outrank the application's own settings."""
        settings: dict[str, object] = {}
        if self.has_web_server:
            settings |= {"http.host": address, "http.port": port, "http.ssl-port": 0}
            settings |= {"management.host": "127.0.0.1", "management.port": 0}  # Or a second copy could not start.
        if self.has_stdio_transport and self.has_http_transport:
            # With stdio switched on, it ends as soon as it finds that it has no input.
            settings["mcp.server.stdio.enabled"] = str(transport == "stdio").lower()
        if transport != "stdio":
            settings |= {"http.host-enabled": "true", "log.console.level": "INFO"}
            settings['log.category."io.quarkiverse.mcp.server".level'] = "INFO"
        return [f"-Dquarkus.{name}={value}" for name, value in settings.items()]


def endpoints(log: str, stated: Transport | None) -> list[Endpoint]:
    """Return where it may serve, with the likeliest first."""
    paths = [*_PATHS_IN_THE_LOG.findall(log), ("/mcp", "/mcp/sse")]
    found = [endpoint for http, sse in paths for endpoint in (Endpoint("http", http), Endpoint("sse", sse))]
    return [endpoint for endpoint in dict.fromkeys(found) if stated in (None, endpoint.transport)]
