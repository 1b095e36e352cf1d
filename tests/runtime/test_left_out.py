"""The words in which SDKs say that they skipped something. The rule's tests take them from running servers."""

import pytest
from mcp_layers.runtime.left_out import left_out

SPRING = "2026-01-01T00:00:00.000Z  WARN 7 --- [main] o.s.mcp.McpPredicates : "


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (
            "SYNC Providers don't support reactive return types. Skipping method public reactor.core.publisher.Mono "
            "orchard.App$Tools.pears(java.lang.String) with reactive return type class reactor.core.publisher.Mono",
            "pears",
        ),
        ("Replace existing Tool with name 'pears'", "pears"),
        ("Replace existing Resource Template with URI 'orchard://{tree}'", "orchard://{tree}"),
        ("Resource template already exists, replacing it: orchard://{tree}", "orchard://{tree}"),
        ("Error: Tool pears is already registered", "pears"),
        ("tool name 'pears' already registered as task tool", "pears"),
        ("Skipping tool pears: its schema is invalid", "pears"),
        ('Failed to register prompt "greet": no template', "greet"),
        ("Duplicate tool name: pears", "pears"),
        ("prompt greet was registered twice", "greet"),
    ],
)
def test_the_line_is_found_by_the_name_in_it(line, name):
    assert left_out(f"starting\n{SPRING}{line}\nready") == {name: line}


@pytest.mark.parametrize(
    "line",
    [
        "No resource methods found in the provided resource objects: []",
        "Registered tools: 4, skipped: 0",
        "No duplicate tools found",
        "Skipping tool validation",
        "Tool call skipped",
        "DEBUG Skipping tool pears",
        'sent {"jsonrpc": "2.0", "result": {"description": "Duplicate resource groups"}}',
        "[INFO] skip non existing resourceDirectory src/main/resources",
    ],
)
def test_a_healthy_line_is_not(line):
    assert left_out(line) == {}
