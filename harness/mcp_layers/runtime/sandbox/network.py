"""The sandbox's network, in which every name and every address leads to the sandbox itself."""

import asyncio
import ctypes
import socket
import struct
from contextlib import suppress

from mcp_layers.runtime.obstacles import Obstacles
from mcp_layers.runtime.sandbox.namespaces import Namespaces

ANY_HOST = "192.88.99.1"
"""The address of every name. It belongs to nobody, and is not one of the private ones that careful servers refuse to fetch."""
RESOLVER = b"nameserver 127.0.0.1\n"

_NEW_LINK, _NEW_ADDRESS, _NEW_ROUTE = 16, 20, 24
_REQUEST_WITH_ANSWER, _CREATE = 0x5, 0x400
_LOOPBACK = 1
_ATTACH_FILTER = 26
# A program for the kernel's packet filter. It keeps the TCP segments with the sequence number 0, which are those that refuse.
_ONLY_REFUSALS = [(0xB1, 0, 0, 0), (0x40, 0, 0, 4), (0x15, 0, 1, 0), (0x06, 0, 0, 128), (0x06, 0, 0, 0)]
# In IPv6 a packet comes without its IP header.
_ONLY_REFUSALS_IN_IPV6 = [(0x20, 0, 0, 4), *_ONLY_REFUSALS[2:]]


class Network:
    def __init__(self, inside: Namespaces, obstacles: Obstacles) -> None:
        self._inside, self._obstacles = inside, obstacles
        self._loop = asyncio.get_running_loop()
        self.own_ports: set[int] = set()
        """The ports of the servers themselves, at which we knock while they start."""
        self._take_every_address()
        self._served_ports: set[int] = set()
        self._refusals = [self._listen_for_refusals(socket.AF_INET, _ONLY_REFUSALS)]
        with suppress(OSError):  # A machine may have no IPv6.
            self._refusals.append(self._listen_for_refusals(socket.AF_INET6, _ONLY_REFUSALS_IN_IPV6))
        self._questions = inside.new_socket(kind=socket.SOCK_DGRAM)
        self._questions.bind(("127.0.0.1", 53))
        self._loop.add_reader(self._questions, self._answer_a_question)
        for listener in self._refusals:
            self._loop.add_reader(listener, self.note_refusals)

    def listen(self, port: int) -> socket.socket | None:
        """Return a socket that takes the connections to this port of any host, or None if the port is taken."""
        with suppress(OSError), self._inside.new_socket() as listener:
            listener.bind(("", port))
            listener.listen(128)
            self._served_ports.add(port)
            return listener.dup()
        return None

    async def connect(self, port: int) -> socket.socket | None:
        """Return a connection to a server in the sandbox, or None if nothing listens on its port."""
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            with suppress(OSError), self._inside.new_socket(family) as connection:
                await self._loop.sock_connect(connection, (address, port))
                return connection.dup()
        return None

    def close(self) -> None:
        for one in (self._questions, *self._refusals):
            self._loop.remove_reader(one)
            one.close()

    def _take_every_address(self) -> None:
        """Do what `ip link set lo up`, `ip address add ANY_HOST dev lo` and `ip route add local default dev lo` would."""
        messages = [
            (_NEW_LINK, 0, struct.pack("BxHiII", 0, 0, _LOOPBACK, 1, 1)),
            # With no address but 127.0.0.1, some clients take the machine to be offline, and do not look names up.
            (
                _NEW_ADDRESS,
                _CREATE,
                struct.pack("4BiHH4s", socket.AF_INET, 32, 0, 0, _LOOPBACK, 8, 2, socket.inet_aton(ANY_HOST)),
            ),
            (_NEW_ROUTE, _CREATE, struct.pack("8BIHHi", socket.AF_INET, 0, 0, 0, 255, 3, 254, 2, 0, 8, 4, _LOOPBACK)),
        ]
        with self._inside.new_socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
            for kind, flags, body in messages:
                kernel.send(struct.pack("IHHII", 16 + len(body), kind, _REQUEST_WITH_ANSWER | flags, 0, 0) + body)
                (error,) = struct.unpack_from("i", kernel.recv(4096), 16)
                if error:
                    raise OSError(-error, "the sandbox's network could not be set up")

    def _listen_for_refusals(self, family: int, steps: list[tuple[int, int, int, int]]) -> socket.socket:
        listener = self._inside.new_socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP)
        program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        listener.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))
        return listener

    def note_refusals(self) -> None:
        for listener in self._refusals:
            with suppress(BlockingIOError):
                for _ in range(1000):
                    packet, sender = listener.recvfrom(128)
                    self._note_refusal(packet, sender[0])

    def _note_refusal(self, packet: bytes, address: str) -> None:
        is_ipv6 = ":" in address
        (port,) = struct.unpack_from("!H", packet, 0 if is_ipv6 else (packet[0] & 0xF) * 4)
        # A client of localhost may try IPv6 first, and then reach the stand-in all the same.
        if port in self.own_ports or port in self._served_ports:
            return
        host = f"[{address}]" if is_ipv6 else address
        place = f"port {port} of another host" if address == ANY_HOST else f"{host}:{port}"
        self._obstacles.note(f"the sandbox refused a connection to {place}")

    def _answer_a_question(self) -> None:
        import dns.exception
        import dns.message
        import dns.rdatatype
        import dns.rrset

        with suppress(OSError, dns.exception.DNSException):
            packet, asker = self._questions.recvfrom(4096)
            response = dns.message.make_response(dns.message.from_wire(packet), recursion_available=True)
            for question in response.question:
                if question.rdtype == dns.rdatatype.A:
                    response.answer.append(dns.rrset.from_text(question.name, 60, "IN", "A", ANY_HOST))
            self._questions.sendto(response.to_wire(), asker)
