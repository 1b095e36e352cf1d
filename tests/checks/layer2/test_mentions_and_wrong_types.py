import pytest
from support.fake import LEGACY, Fake, tool
from support.inside import judge

TOOLS = [tool("list_orders", order_state="string"), tool("get_order"), tool("cancel_order")]


def telling(instructions="", description="Lists the orders."):
    class Telling(Fake):
        revisions, tools = LEGACY[-1:], [TOOLS[0] | {"description": description}, *TOOLS[1:]]

        def initialize(self, params, client):
            return super().initialize(params, client) | {"instructions": instructions}

    return Telling


@pytest.mark.parametrize(
    "text", ["Then call `refund_order(id)`.", "Use find_order to get an id.", "The export_report tool gives the rest."]
)
def test_a_tool_that_is_spoken_of_and_not_offered(text):
    judge(telling(instructions=text), "tools.mentioned-exist").fails("tools.mentioned-exist", "the instructions name the tool")
    judge(telling(description=text), "tools.mentioned-exist").fails("tools.mentioned-exist", "description of list_orders")


@pytest.mark.parametrize(
    "text",
    [
        "Call get_order(id) with order_state, and sort by order_date.",
        "Use `read_csv(path)` in a query.",
        "Use the search_order tool of another server.",
        "Use read-only mode, and see order_list.md.",
    ],
)
def test_other_names_are_no_tools(text):
    judge(telling(text, text), "tools.mentioned-exist").passes("tools.mentioned-exist")


@pytest.mark.parametrize("line", ["- `{}`: Does it.", "| **{}** | Does it. |", "### {}", "1. {}(id) - Does it."])
def test_the_readmes_list_of_tools(tmp_path, line):
    def judged(*lines):
        listed = [line.format(name) for name in ("list_orders", "get_order")]
        text = ["# Shop", "## Available tools", *listed, "  - `order_id`: an argument", *lines, "## Keys", "- `api_key`"]
        (tmp_path / "README.md").write_bytes("\r\n".join(text).encode("utf-8-sig"))
        return judge(telling(), "tools.mentioned-exist", options={"folder": tmp_path})

    judged(line.format("refund_order") + " (only with --write)").passes("tools.mentioned-exist")
    judged(line.format("refund_order")).fails("tools.mentioned-exist", "the README lists the tool refund_order")


def test_an_enum_beside_another_type():
    def judged(schema):
        return judge(type("Enums", (Fake,), {"tools": [tool("pick", colours=schema)]}), "tools.enums-fit")

    judged({"type": "array", "items": {"type": "string", "enum": ["red"]}}).passes("tools.enums-fit")
    judged({"type": "number", "enum": [1, 2]}).passes("tools.enums-fit")
    judged({"type": "array", "enum": ["red"]}).fails("tools.enums-fit", "Put the enum in `items`")


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_wrongly_typed_field(transport):
    class Refusing(Fake):
        def tools_call(self, params, client):
            return super().tools_call({"name": "none"}, client)

    class Ending(Fake):
        def tools_call(self, params, client):
            self.exit(1)

    Refusing.transport = Ending.transport = transport
    judge(Refusing, "jsonrpc.wrong-types-survived").passes("jsonrpc.wrong-types-survived")
    judged = judge(Ending, "jsonrpc.wrong-types-survived")
    judged.fails("jsonrpc.wrong-types-survived", "no longer serves after .* arguments are a string", "error")
    assert len(judged.findings) == 1
