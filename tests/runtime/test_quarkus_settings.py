"""What is read from a Quarkus build and its log. tests/interop starts real ones."""

from zipfile import ZipFile

import pytest
from mcp_layers.runtime import quarkus

LOG = "INFO MCP HTTP transport endpoints [streamable: http://0.0.0.0:80/api/tools, SSE: http://0.0.0.0:80/api/tools/sse]\n"


@pytest.mark.parametrize("holder", ["quarkus-run.jar", "quarkus/generated-bytecode.jar"])
@pytest.mark.parametrize(
    ("steps", "transport"),
    [
        (["VertxHttp", "HttpMcpServer"], "http"),
        (["VertxHttp", "SseMcpServer", "StdioMcpServer"], "http"),
        (["VertxHttp", "StdioMcpServer"], "stdio"),
        (["VertxHttp"], "http"),
        ([], "stdio"),
    ],
)
def test_the_transport_follows_from_the_extensions(tmp_path, holder, steps, transport):
    (tmp_path / "quarkus").mkdir()
    with ZipFile(tmp_path / holder, "w") as jar:
        for step in steps:
            jar.writestr(f"io/quarkus/runner/recorded/{step}Processor$run1.class", "")
    application = quarkus.Application.of(tmp_path / "quarkus-run.jar")
    assert application.usual_transport == transport
    assert ("-Dquarkus.http.port=81" in application.options(transport, "127.0.0.1", 81)) == ("VertxHttp" in steps)


def test_the_path_in_the_log_is_tried_first():
    assert [endpoint.path for endpoint in quarkus.endpoints(LOG, None)] == ["/api/tools", "/api/tools/sse", "/mcp", "/mcp/sse"]
    assert [endpoint.path for endpoint in quarkus.endpoints(LOG, "sse")] == ["/api/tools/sse", "/mcp/sse"]
