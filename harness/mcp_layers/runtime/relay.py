"""A script that stands for one container as a process: the same streams, the same exit status, and gone when it is told to end.

So the guardian, which outlives pytest, ends containers as it ends anything else. This is the only user of testcontainers.
What to run is JSON in the environment, where other users cannot read its secrets. Without "run", the image is only fetched.
"""

import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import Any

REQUEST = "MCP_LAYERS_CONTAINER"
STARTED = "mcp-layers: the container has started\n"
NO_ENGINE, NO_IMAGE, REFUSED = 121, 122, 123


class Relay:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.container: Any = None
        self.creating = threading.Lock()
        self.done = threading.Event()
        self.status = NO_ENGINE

    def main(self) -> int:
        for name in {"SIGTERM", "SIGBREAK"} & set(dir(signal)):
            signal.signal(getattr(signal, name), lambda *_: self.done.set())
        threading.Thread(target=self.work, daemon=True).start()
        while not self.done.wait(0.5):  # On Windows an endless wait is deaf to signals.
            pass
        self.creating.acquire()
        if self.container:
            # Podman's forced removal alone would wait ten seconds.
            with suppress(Exception):
                self.container.kill()
            self.container.remove(force=True, v=True)
        return self.status

    def work(self) -> None:
        try:
            self.status = self.run()
        except Exception as error:
            if not self.done.is_set():
                _write(2, f"{' '.join(str(getattr(error, 'explanation', None) or error).split())}\n".encode())
        finally:
            self.done.set()

    def run(self) -> int:
        from docker.errors import ImageNotFound
        from docker.utils.socket import frames_iter
        from testcontainers.core.config import testcontainers_config
        from testcontainers.core.container import Reaper
        from testcontainers.core.docker_client import DockerClient

        engine = DockerClient()
        image = testcontainers_config.hub_image_name_prefix + self.request["image"]
        self.status = NO_IMAGE
        try:
            engine.client.images.get(image)
        except ImageNotFound:
            _write(2, f"pulling {image}\n".encode())
            engine.client.images.pull(image)
        if not (options := self.request.get("run")):
            return 0
        self.status = REFUSED
        if sys.platform == "win32" and not testcontainers_config.ryuk_disabled:
            Reaper.get_instance()  # There, this process dies with pytest and gets no time to tidy up.
        if user := self.request["user"]:
            # Under a rootless engine, the container's root is the user already.
            rootless = "rootless" in str(engine.client.info().get("SecurityOptions"))
            options["user"] = "0:0" if rootless else user
        if self.request["with_engine"]:
            _lend_engine(options)
        options["ports"] = {inner: ("127.0.0.1", outer) for inner, outer in options["ports"].items()}
        with self.creating:
            self.container = engine.create(image, **options)
            # Attached before it starts, so that its first words are not lost.
            stream = self.container.attach_socket(
                params={"stdin": int(options["stdin_open"]), "stdout": 1, "stderr": 1, "stream": 1}
            )
            raw = getattr(stream, "_sock", stream)
            raw.settimeout(None)
            engine.start(self.container)
        _write(2, STARTED.encode())
        if options["stdin_open"]:
            threading.Thread(target=_feed, args=(raw,), daemon=True).start()
        with suppress(ConnectionError):
            for descriptor, data in frames_iter(stream, tty=False):
                _write(descriptor, data)
        return int(self.container.wait()["StatusCode"])


def _lend_engine(options: dict[str, Any]) -> None:
    """Let what runs in the container start containers beside it."""
    from testcontainers.core.config import get_docker_socket

    outside, inside = get_docker_socket(), "/var/run/docker.sock"
    if sys.platform != "linux" or "/.docker/desktop/" in outside:
        outside = inside  # Docker Desktop and its like take this for the socket in their virtual machine.
    options["mounts"].append({"Type": "bind", "Source": outside, "Target": inside})
    if options.get("user") != "0:0":
        options["group_add"] = [str(os.stat(outside).st_gid if sys.platform == "linux" and os.path.exists(outside) else 0)]
    theirs = {name: value for name, value in os.environ.items() if name.startswith("TESTCONTAINERS_")}
    ours = {"DOCKER_HOST": f"unix://{inside}", "TESTCONTAINERS_DOCKER_SOCKET_OVERRIDE": outside}
    if options.get("network_mode") == "host":
        ours["TESTCONTAINERS_HOST_OVERRIDE"] = "localhost"
    options["environment"] = ours | theirs | options["environment"]


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _feed(raw: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, 1 << 16):
            raw.sendall(data)
        raw.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    os._exit(Relay(json.loads(os.environ[REQUEST])).main())
