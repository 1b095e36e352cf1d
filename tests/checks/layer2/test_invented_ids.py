"""Outside the sandbox, no check gives a tool that writes the id of one of the user's first records."""

import json
import re

import pytest
from mcp_layers.engine.explore.tools import with_nobodys_ids
from protocol_fakes import ModernHttp
from support.fake import Fake, text, tool
from support.inside import judge

NOTE_ID = {"type": "integer", "x-mcp-header": "Note"}


class WithTasks(Fake):
    revisions = ["2025-11-25"]
    capabilities = {"tools": {}, "tasks": {"requests": {"tools": {"call": {}}}}}


def ids_given(base, check, *, safe):
    given = set()

    class Notes(base):
        tools = [tool("drop_note", safe=safe, note_id=NOTE_ID) | {"execution": {"taskSupport": "optional"}}]

        def tools_call(self, params, client):
            given.add(str(params["arguments"].get("note_id")))
            return text("There is no such note.", is_error=True)

    judge(Notes, check, allow=["drop_note"], options={"examples": 20})
    return given


@pytest.mark.parametrize(
    ("base", "check"),
    [
        (WithTasks, "tasks.same-result"),
        (ModernHttp, "http.headers-match-body"),
        pytest.param(Fake, "inputs.search", marks=pytest.mark.slow),
    ],
)
def test_an_allowed_writer_gets_no_small_id(base, check):
    given = ids_given(base, check, safe=False)
    assert "987654321" in given
    assert not given & {*map(str, range(1000))}


@pytest.mark.parametrize(
    "schema",
    [
        {"note_id": {"type": "integer", "minimum": -5, "maximum": 5}},
        {"note_id": {"type": "string", "pattern": "^[0-9]{1,3}$"}},
        {"note_ids": {"type": "array", "items": {"type": "integer"}, "minItems": 1}},
        {"index": {"type": "integer"}},
    ],
    ids=str,
)
def test_no_other_spelling_of_a_small_id_reaches_an_allowed_writer(schema):
    given = []

    class Notes(Fake):
        tools = [tool("drop_note", safe=False, **schema), tool("ping", safe=True)]

        def tools_call(self, params, client):
            given.append(json.dumps(params["arguments"]))
            return text("Done.")

    judge(Notes, "inputs.handled", "behaviour.reached", allow=["drop_note"])
    assert given
    assert not [arguments for arguments in given if re.search(r"\b\d{1,8}\b", arguments)]


def test_a_switch_is_no_id():
    arguments = {"rebuild_index": True, "with_ids": False}
    assert with_nobodys_ids(arguments) == arguments


def test_a_reader_still_gets_a_small_one():
    assert ids_given(ModernHttp, "http.headers-match-body", safe=True) == {"1"}
