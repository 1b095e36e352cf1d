"""The control for a declared result that another client or revision does not get: a new client of our own."""

from collections.abc import Iterable

from mcp_layers.engine.calls.declared import declared_calls, repeatable
from mcp_layers.engine.calls.experiment import Proof, experiment
from mcp_layers.engine.calls.replay import trace
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Request


async def holds_for_a_new_client(server: Probe, doubted: Request, after: Iterable[Request] = ()) -> bool:
    """Whether a new direct client gets the declared result, on the newest revision, after it has made the earlier calls.

    If it does not, the result depends on the server's state, and a repetition that differs shows no fault. The first client
    cannot tell, since its session or its process may hold what a call that is made once has left.

    A call follows the repeatable calls that are declared before it. A read or a prompt follows those in `after`.
    """
    if doubted.is_call and declared_calls(server).hold_only_from_a_clean_state:
        return True
    rounds = await _rounds_up_to(server, doubted) if doubted.is_call else [[*after, doubted]]
    if not rounds:
        return False
    async with server.newest.fresh() as direct:

        async def differs() -> bool:
            played = {sent.request.label: sent for sent in await trace(direct, rounds.pop(0))}
            if doubted.label in played:
                return played[doubted.label].mismatch is not None
            # The other client's unfinished flow is in the way, as with a name that must be unique. So go on from where it is.
            rounds[:] = [[doubted]] * len(rounds)
            return any(sent.mismatch for sent in await trace(direct, [doubted]))

        return await experiment(control=differs, controls=len(rounds)) is Proof.SHOWN


async def _rounds_up_to(server: Probe, doubted: Request) -> list[list[Request]]:
    """Return the calls up to this one, and then this one again, so that a result which changes with each call shows that."""
    declared = declared_calls(server)
    labels = [request.label for request in await repeatable(server.newest, with_flows=True)]
    if doubted.label not in labels:
        return []
    up_to_it = {linked for label in labels[: labels.index(doubted.label) + 1] for linked in declared.flow_of(label)}
    return [declared.in_whole_flows(up_to_it), declared.in_whole_flows(declared.flow_of(doubted.label))]
