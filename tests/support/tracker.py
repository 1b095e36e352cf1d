"""A healthy store of tickets, which answers in JSON, in sentences, in a table or in bullets. A test overrides one method."""

import json
import os

from support.fake import MODERN, Fake, text

STATE = {"type": "string", "enum": ["waiting", "solved"]}
TEXT = {"type": "string"}
STYLES = ["json", "sentences", "table", "bullets"]


class Refused(Exception):
    pass


def offer(name, required=None, optional=None, **hints):
    schema = {"type": "object", "properties": {**(required or {}), **(optional or {})}, "required": list(required or {})}
    return {"name": name, "description": f"Does {name}.", "inputSchema": schema, "annotations": {"openWorldHint": False, **hints}}


class Tools(Fake):
    """Runs the method of each tool's name, and turns an exception into an error result, as SDKs do."""

    revisions, resources, templates, prompts = [MODERN], [], [], []

    def tools_call(self, params, client):
        schema = next((one["inputSchema"] for one in self.tools if one["name"] == params["name"]), None)
        arguments = params.get("arguments") or {}
        if schema is None or not isinstance(arguments, dict):
            return super().tools_call({"name": "none"}, client)
        try:
            for name in {*schema["required"], *arguments.keys() & schema["properties"].keys()}:
                wanted = {"string": str, "integer": int, "array": list}[schema["properties"][name]["type"]]
                if not isinstance(arguments.get(name), wanted):
                    raise Refused(f"{name} is missing or has another type")
            return text(self.run(params["name"], arguments, schema))
        except Exception as error:
            return text(error if isinstance(error, Refused) else f"{type(error).__name__}: {error}", is_error=True)

    def run(self, name, arguments, schema):
        return getattr(self, name)(**{key: value for key, value in arguments.items() if key in schema["properties"]})


class Tracker(Tools):
    style = "json"
    tools = [
        offer("add_ticket", {"subject": TEXT}, {"state": STATE, "owner": TEXT}),
        offer("show_ticket", {"ticket_id": TEXT}, readOnlyHint=True),
        offer(
            "list_tickets",
            optional={"state": STATE, "max_results": {"type": "integer", "minimum": 1, "maximum": 60}, "page_token": TEXT},
            readOnlyHint=True,
        ),
        offer("edit_ticket", {"ticket_id": TEXT}, {"subject": TEXT, "state": STATE, "owner": TEXT}, idempotentHint=True),
        offer("remove_ticket", {"ticket_id": TEXT}),
    ]

    def __init__(self):
        self.tickets = {}

    def find(self, ticket_id):
        if ticket_id not in self.tickets:
            raise Refused(f"No ticket has the id {ticket_id}.")
        return self.tickets[ticket_id]

    def add_ticket(self, subject, state="waiting", owner="nobody"):
        id = f"tk-{os.urandom(4).hex()}"
        self.tickets[id] = {"id": id, "subject": subject, "state": state, "owner": owner}
        return json.dumps({"id": id}) if self.style == "json" else f"Opened ticket {id}."

    def show_ticket(self, ticket_id):
        ticket = self.find(ticket_id)
        if self.style in ("json", "sentences"):
            return json.dumps(ticket) if self.style == "json" else self.sentence(ticket)
        return "\n".join(f"- {key.title()}: {value}" for key, value in ticket.items())

    def sentence(self, ticket):
        return 'Ticket {id} is about "{subject}", belongs to {owner} and is {state}.'.format(**ticket)

    def matching(self, state):
        return [ticket for ticket in self.tickets.values() if state in (None, ticket["state"])]

    def page_of(self, found, start, size):
        """Return the tickets of a page, and where the next one starts."""
        return found[start : start + size], start + size if start + size < len(found) else None

    def list_tickets(self, state=None, max_results=20, page_token="p0"):
        if not page_token[1:].isdecimal():
            raise Refused("page_token must come from the page before.")
        tickets, following = self.page_of(self.matching(state), int(page_token[1:]), max_results)
        if self.style == "json":
            return json.dumps({"tickets": tickets, "nextPageToken": following and f"p{following}"})
        lines = {
            "sentences": [" ".join(map(self.sentence, tickets))],
            "table": ["| ID | Subject | State | Owner |", "|---|---|---|---|"]
            + [f"| {' | '.join(ticket.values())} |" for ticket in tickets],
            "bullets": ["Tickets:", *("- {subject} ({state}, {owner}) [{id}]".format(**ticket) for ticket in tickets)],
        }[self.style]
        more = [f"For more, pass the page token p{following}."] if following else []
        return "\n".join([*lines, *more]) if tickets else "No tickets."

    def edit_ticket(self, ticket_id, **changes):
        self.find(ticket_id).update(changes)
        return "Saved."

    def remove_ticket(self, ticket_id):
        del self.tickets[self.find(ticket_id)["id"]]
        return "Removed."
