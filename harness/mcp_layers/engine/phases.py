"""The order of a layer's items. Within a phase, rules run in the order of their files and lines, and the user's come last."""

from enum import IntEnum, auto


class Phase(IntEnum):
    CONNECT = auto()
    """A session opens and lasts, and the lists can be read. Everything else needs that."""
    LISTS = auto()
    """What is listed is judged, before any call can have changed it."""
    NEW_CLIENTS = auto()
    """Other handshakes, while the server is still as it started."""
    DECLARED = auto()
    """The user's calls are the first, so that they meet the state that the user expects."""
    ORDINARY = auto()
    """Legal requests of our own choosing. This is the default."""
    SDK_CLIENTS = auto()
    """Real clients repeat what has worked for ours."""
    USER_TESTS = auto()
    INVENTED = auto()
    """Calls with arguments that we make up. They come after the user's tests, whose state they could disturb."""
    EXPLORING = auto()
    """Sequences of calls with real values, and the relations between them. `--quick` leaves it out."""
    CONDITIONS = auto()
    """What has worked alone is made again under the conditions of real use."""
    ILLEGAL = auto()
    """Input that a client may not send. It uses up sessions, so nothing legal follows it."""
    DAMAGING = auto()
    """What can end a process or get us locked out: wrong credentials, and bytes that are no message."""
    SHUTDOWN = auto()
    TRAFFIC = auto()
    """The rules that watch traffic report last, when they have seen all of it."""

    @property
    def is_probing(self) -> bool:
        """Whether the requests of this phase are of our own devising."""
        return self not in (Phase.CONNECT, Phase.LISTS, Phase.DECLARED, Phase.USER_TESTS, Phase.TRAFFIC)
