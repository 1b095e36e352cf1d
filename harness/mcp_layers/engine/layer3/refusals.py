"""When a model's endpoint refuses or cuts a request: experiments that find out whether the server's tools are why."""

from mcp_layers.agent.transcript import Transcript, Use, estimated_tokens
from mcp_layers.clients.base import told
from mcp_layers.engine.layer3.adapter_faults import RESULTS_KEPT
from mcp_layers.engine.layer3.asking import Question
from mcp_layers.engine.layer3.endpoint import ANSWERS, control_tool, fault_of_endpoint, live_model, status_of
from mcp_layers.engine.layer3.neighbours import of_a_neighbour
from mcp_layers.engine.layer3.toolbox import Agent
from mcp_layers.engine.registry import rule
from mcp_layers.model.problem import Problem
from mcp_layers.model.result import Evidence, Rank

TOOLS_ACCEPTED = rule(
    "schema.endpoint-accepts", "The model's endpoint takes the server's tools.", layer="layer3", rank=Rank.LISTING
)
_ABOUT_THE_CONTENT = (400, 413, 422, 500)
_SMALLEST_CONTEXT = 500


def truncation(transcript: Transcript, agent: Agent) -> Problem | None:
    sent, counted = estimated_tokens(list(agent.box.offered.values())), next(iter(transcript.prompt_tokens), 0)
    if not _SMALLEST_CONTEXT <= counted < sent / 2:
        return None
    return Problem(
        check=ANSWERS,
        message="the endpoint cuts the prompt short, so the model has not seen all the tools",
        expected=f"about {sent:,} tokens of tools",
        actual=f"it counts {counted:,} tokens in all",
        hint="Give the model a larger context. On Ollama, set OLLAMA_CONTEXT_LENGTH.",
    )


async def of_refusal(transcript: Transcript, question: Question, agent: Agent) -> Problem:
    problem = await _why_refused(transcript, question, agent)
    borrowed = agent.box.borrowed.get(problem.subject)
    return of_a_neighbour(borrowed[0].name, problem) if borrowed else problem


async def _why_refused(transcript: Transcript, question: Question, agent: Agent) -> Problem:
    """The endpoint took our control tool and its result. So if it refuses a request for its content, that may be the server's."""
    assert transcript.refusal
    problem = fault_of_endpoint(transcript)
    assert problem
    proof, status = Evidence(conversation=transcript.conversation), status_of(transcript)
    if getattr(transcript.refusal, "code", None) == "content_filter":
        return problem
    if not transcript.uses:
        refused = await _refused_tools(question, agent) if status in _ABOUT_THE_CONTENT else []
        if not refused:
            return problem
        if len(refused) == 1:
            subject, message = refused[0], f"the model's endpoint refuses the tool {refused[0]}, though it takes our control tool"
            hint = "Simplify its schema. The endpoint's own words may say which part it cannot take."
        else:
            subject, message = "all tools", f"the model's endpoint refuses these {len(refused)} tools together, but neither half"
            hint = "Offer fewer or smaller tools, or give the model a larger context."
        return Problem(check=TOOLS_ACCEPTED, subject=subject, message=message, actual=problem.actual, hint=hint, evidence=proof)
    unusual = [use for use in transcript.uses if _is_unusual(use)]
    could_be = status in _ABOUT_THE_CONTENT or type(transcript.refusal) is ValueError
    if unusual and could_be and await _is_the_results(transcript, agent):
        name = unusual[-1].name
        message = f"the result of {name} cannot be sent to the model, though that of our control tool can"
        hint = "Return short text. Many endpoints take no image, file or link as a tool's result."
        return Problem(
            check=RESULTS_KEPT, subject=name, message=message, actual=told(transcript.refusal), hint=hint, evidence=proof
        )
    return problem


async def _is_the_results(transcript: Transcript, agent: Agent) -> bool:
    """The endpoint may be refusing something else in the conversation, such as the model's own earlier reply."""
    from mcp_layers.agent import loop

    async with live_model(agent.server) as model:
        return await loop.takes_plain_results(model, list(agent.box.adapted.values()), transcript)


def _is_unusual(use: Use) -> bool:
    return any(block.get("type") != "text" for block in use.blocks or ()) or estimated_tokens(use.shown) > _SMALLEST_CONTEXT


async def _refused_tools(question: Question, agent: Agent) -> list[str]:
    """Halve the list down to the tools that are refused. Return [] if the prompt itself is refused, or nothing is any more."""
    from mcp_layers.agent import loop

    async with live_model(agent.server) as model:

        async def refuses(names: list[str]) -> bool:
            tools = [agent.box.adapted[name] for name in names] or [control_tool()]
            tried = await loop.run_agent(model, tools, question.prompt, None, system=question.system, max_steps=1)
            return status_of(tried) in _ABOUT_THE_CONTENT

        suspects = list(agent.box.adapted)
        while len(suspects) > 1:
            first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            half = first if await refuses(first) else second if await refuses(second) else None
            if half is None:
                break
            suspects = half
        return suspects if not await refuses([]) and await refuses(suspects) else []
