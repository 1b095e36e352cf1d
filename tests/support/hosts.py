"""Serves a fake: in a process of its own, or on whatever streams it is given."""

import os
import sys
import threading

from support import web
from support.fake import Client, Exit


def serve_lines(fake, lines, write):
    """Return the exit status."""
    turn = threading.Lock()

    def write_whole(data):
        with turn:
            write(data)

    fake.write = write_whole
    client = Client(lambda message: fake.write(fake.encode(message) + b"\n"))
    try:
        fake.started()
        for line in lines:
            fake.on_line(line, client)
        fake.input_ended()
    except Exit as ending:
        return ending.args[0]
    return None


def main(kind):
    """For a script that ends in `main(Broken)`. Over HTTP its argument is the port."""
    fake = kind()
    fake.log = lambda line: print(line, file=sys.stderr, flush=True)
    if fake.transport != "stdio":
        fake.started()
        web.listen(fake, int(sys.argv[1]), os._exit).serve_forever()
    status = serve_lines(fake, sys.stdin.buffer, lambda data: (sys.stdout.buffer.write(data), sys.stdout.buffer.flush()))
    if status is None:
        threading.Event().wait()
    sys.exit(status)
