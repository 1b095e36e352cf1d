"""A FastMCP server whose tool asks for elicitation, sampling and roots, in the form that the revision has."""

import os
import sys

from fastmcp import Context, FastMCP

server = FastMCP("asking")

FORM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
POEM = {"role": "user", "content": {"type": "text", "text": "Write a poem."}}


async def by_requests(context):
    from mcp.types import SamplingMessage

    session, request = context.session, context.request_id
    person = await session.elicit("Who?", FORM, related_request_id=request)
    poem = await session.create_message([SamplingMessage.model_validate(POEM)], max_tokens=9, related_request_id=request)
    return person, poem, await session.list_roots()


def by_result():
    from mcp_types import InputRequiredResult

    asked = {
        "person": {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": FORM}},
        "poem": {"method": "sampling/createMessage", "params": {"messages": [POEM], "maxTokens": 9}},
        "roots": {"method": "roots/list"},
    }
    return InputRequiredResult.model_validate({"inputRequests": asked, "requestState": "asked"})


@server.tool(output_schema=None)
async def interview(context: Context):
    """Ask the client three things."""
    await context.report_progress(1, 2)
    if getattr(context.request_context, "protocol_version", "") < "2026":
        form, (person, poem, roots) = "requests", await by_requests(context)
    elif context.request_state == "asked" and context.input_responses:
        form, (person, poem, roots) = "result", (context.input_responses[key] for key in ("person", "poem", "roots"))
    else:
        return by_result()
    with open(os.environ["RECORD"], "a") as record:
        print(form, file=record)
    return f"{person.content['name']} | {poem.content.text} | {roots.roots[0].uri}"


if __name__ == "__main__":
    http = {"transport": "http", "host": "127.0.0.1", "port": int(sys.argv[1])} if sys.argv[1:] else {}
    server.run(show_banner=False, **http)
