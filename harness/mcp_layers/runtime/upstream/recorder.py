"""The stand-in under `--upstream record`. It is the only code that passes a server's request on to the real API."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mcp_layers.model.redaction import Redactor
from mcp_layers.model.settings import Expectation, Target
from mcp_layers.runtime import ports
from mcp_layers.runtime.saving import replace_file
from mcp_layers.runtime.upstream import har
from mcp_layers.runtime.upstream.connection import OF_THE_CONNECTION
from mcp_layers.runtime.upstream.masking import without_secrets
from mcp_layers.runtime.upstream.messages import MADE_UP, UpstreamReply, UpstreamRequest
from mcp_layers.runtime.upstream.recording import Recording
from mcp_layers.runtime.upstream.stand_in import StandIn

_NOT_PASSED_ON = (OF_THE_CONNECTION - {"content-encoding"}) | {"host", "accept-encoding", "expect"}
_PATIENCE_SECONDS = 120
_OUTAGES = {401, 429, *range(500, 600)}
_RESET = UpstreamReply("real API", None)


class Recorder(StandIn):
    """It passes on what the server asks when it starts, and during the first sending of what the user has declared."""

    def __init__(self, settings: Target, folder: Path) -> None:
        super().__init__(settings, folder)
        self.mishaps: list[str] = []
        """Why requests that were to be passed on got no reply."""
        self.failures: list[UpstreamRequest] = []
        """Those that met an outage or refused credentials, where no error is declared."""
        self.declared: set[int] = set()
        """The `id` of each declared call, read and prompt that has been sent."""
        self._is_passing_on = False

    def _load(self) -> Recording:
        return Recording([], self._declared)

    def ports(self) -> set[int]:
        """The real API may be on a port of this machine that only the server's code names."""
        import psutil

        with suppress(psutil.Error):
            return super().ports() | {
                one.laddr[1] for one in psutil.net_connections("tcp") if one.laddr and one.status == "LISTEN"
            }
        return super().ports()

    @property
    def recorded(self) -> list[UpstreamRequest]:
        return self._recording.requests

    @contextmanager
    def first_sending_of(self, declared: Expectation) -> Iterator[None]:
        known = len(self.recorded)
        self._is_passing_on = id(declared) not in self.declared
        self.declared.add(id(declared))
        try:
            yield
        finally:
            self._is_passing_on = False
        # Of a request that the server has tried again, the last reply counts.
        last = {str(request): request for request in self.recorded[known:]}
        if not declared.error:
            self.failures += [request for request in last.values() if request.reply.status in _OUTAGES]

    async def _from_elsewhere(self, request: UpstreamRequest) -> UpstreamReply:
        if not self._is_passing_on:
            known = self._recording.reply_to(request)
            if known or request.started >= self.first_use:
                return known or MADE_UP
        if not request.names_its_host:
            self.mishaps.append("a request came to {upstream}, and `url` under `upstream` does not say what that stands for")
            return _RESET
        request.reply = await self._from_the_real_api(request)
        if request.reply.status:
            self._recording.add(request)
        return request.reply

    async def _from_the_real_api(self, request: UpstreamRequest) -> UpstreamReply:
        import httpx2

        headers = [
            (name.encode(), value.encode("latin-1")) for name, value in request.headers.items() if name not in _NOT_PASSED_ON
        ]
        try:
            async with (
                httpx2.AsyncClient(timeout=_PATIENCE_SECONDS, trust_env=not ports.local_port(request.url)) as client,
                client.stream(request.method, request.url, headers=headers, content=request.body) as response,
            ):
                body = bytearray()
                async for piece in response.aiter_bytes():
                    body += piece
                    if len(body) > har.SIZE_LIMIT:
                        raise ValueError(f"the reply is larger than the limit of {har.SIZE_LIMIT >> 20} MiB")
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            self.mishaps.append(f"{request} did not get through to the real API: {str(error) or type(error).__name__}")
            return _RESET
        return UpstreamReply("real API", response.status_code, bytes(body), response.headers.multi_items())

    def save(self, redactor: Redactor) -> None:
        """Replace the target's recording, with secrets and cookies masked. Raise OSError."""
        assert self._file
        content = har.written(without_secrets(self.recorded, redactor, self._declared))
        if len(content) > har.SIZE_LIMIT:
            raise OSError(f"it would be larger than the limit of {har.SIZE_LIMIT >> 20} MiB")
        replace_file(self._file, content)
