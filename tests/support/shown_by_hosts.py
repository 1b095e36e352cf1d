"""A server whose tools each return something that a host may lose. The rules are tested on it, and so are the real hosts."""

import json
from typing import NamedTuple

from support.fake import Fake, tool
from support.hosts import main

CODEX, CLAUDE, GEMINI = "Codex", "Claude Code", "Gemini CLI"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
LINK = {"type": "resource_link", "uri": "notes://first", "name": "first"}
POLICY = "Returns are free for thirty days. " * 10
ORDERS = {"orders": [{"item": "jasmine tea", "town": "Hangzhou"}, {"item": "porcelain cups", "town": "Jingdezhen"}]}


class Case(NamedTuple):
    result: dict
    facts: list[str]
    """A model that has lost nothing has been shown each of these."""
    lost_in: set[str]


def result(*blocks, **more):
    return {"content": [{"type": "text", "text": one} if isinstance(one, str) else one for one in blocks], **more}


def long(length, letter="x"):
    return f"A{letter * (length - 2)}Z"


CASES = {
    "plain": Case(result(POLICY, IMAGE, LINK), [POLICY, PNG, "notes://first"], set()),
    "mirrored": Case(result(json.dumps(ORDERS), structuredContent=ORDERS), ["Hangzhou"], set()),
    "wrapped": Case(result(POLICY, structuredContent={"result": POLICY}), [POLICY], set()),
    "reworded": Case(
        result("The weather is sunny today, at 22 degrees.", structuredContent={"temperature": 22, "sky": "sunny", "ok": True}),
        ["sunny", "22"],
        set(),
    ),
    "tabled": Case(
        result("Your orders:\n- jasmine tea, from Hangzhou\n- porcelain cups, from Jingdezhen", structuredContent=ORDERS),
        ["jasmine tea", "Jingdezhen"],
        set(),
    ),
    "repeated_link": Case(result(LINK, structuredContent={"content": [LINK]}), ["notes://first"], set()),
    "more_text": Case(result("Manual", POLICY, structuredContent={"title": "Manual"}), [POLICY], {CODEX, CLAUDE}),
    "more_json": Case(result(json.dumps(ORDERS), structuredContent={"count": 2}), ["Hangzhou"], {CODEX, CLAUDE}),
    "hollow": Case(result("The parcel is waiting at the north gate.", structuredContent={}), ["north gate"], {CODEX, CLAUDE}),
    "code": Case(result("Saved as 47110.", structuredContent={"ok": True}), ["47110"], {CODEX, CLAUDE}),
    "error": Case(result(POLICY, structuredContent={"ok": False}, isError=True), [POLICY], {CODEX}),
    "image": Case(result("A chart", IMAGE, structuredContent={"title": "A chart"}), [PNG], {CODEX}),
    "link": Case(result("A note", LINK, structuredContent={"title": "A note"}), ["notes://first"], {CODEX}),
    "summary": Case(result("Found 2 orders.", structuredContent=ORDERS), ["Hangzhou"], {GEMINI}),
    "no_text": Case(result(structuredContent={"result": "tea"}), ["tea"], {GEMINI}),
    "empty_text": Case(result("", structuredContent={"result": "tea"}), ["tea"], {GEMINI}),
    "fits": Case(result(long(39_500)), [long(39_500)], set()),
    "one_block": Case(result(long(40_500)), [long(40_500)], {GEMINI}),
    "two_blocks": Case(result(long(23_500), long(23_500, "y")), [long(23_500), long(23_500, "y")], set()),
    "longer_blocks": Case(result(long(24_500), long(24_500, "y")), [long(24_500), long(24_500, "y")], {CODEX}),
    "wide": Case(result(long(23_000, "西")), [long(23_000, "西")], {CODEX, GEMINI}),
    "huge": Case(result(long(132_000)), [long(132_000)], {CODEX, CLAUDE, GEMINI}),
}
CALLS = [{"tool": name, **({"error": "Returns"} if case.result.get("isError") else {})} for name, case in CASES.items()]

LONG_NAMES = [f"{'a' * 30}_{middle}_{'b' * 40}" for middle in ("one", "two")]
OTHER_TOOLS = [*LONG_NAMES, "list/all", "list_all", "list.all", "c" * 68, "filtered", "on_the_second_page"]
"""Each answers "ran" and its own name."""


class Varied(Fake):
    capabilities = {"tools": {}}
    tools = [tool(name) for name in (*CASES, *OTHER_TOOLS)]
    tools[-2]["inputSchema"]["properties"] = {"filter[name]": {"type": "string"}}
    page_size = len(tools) - 1

    def tools_call(self, params, client):
        name = params.get("name")
        return CASES[name].result if name in CASES else result(f"ran {name}.")


if __name__ == "__main__":
    main(Varied)
