import socket
import subprocess

import pytest


@pytest.fixture
def database():
    """Starts an empty Redis, and yields the value for ${REDIS_URL}."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as redis:
        try:
            if not any("Ready to accept connections" in line for line in redis.stdout):
                raise RuntimeError("Redis did not start")
            yield {"REDIS_URL": f"redis://127.0.0.1:{port}"}
        finally:
            redis.terminate()
