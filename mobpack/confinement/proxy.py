"""The HTTP proxy that is a confined program's only way to the network.

The launcher listens on the program's own loopback and hands that socket over, so nobody else can
reach the proxy. It has threads of its own, since an installer runs outside any event loop.
"""

import os
import selectors
import socket
import struct
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BufferedReader

from mobpack.confinement.denials import Denials
from mobpack.confinement.policy import Policy
from mobpack_runtime.limits import confinement as limits
from mobpack_runtime.ports import NetworkError

_CHUNK_BYTES = 64 << 10
_CREDENTIALS = struct.Struct("iII")  # process, user, group


class Proxy:
    """Serves one launch, and ends with it."""

    def __init__(self, policy: Policy, denials: Denials) -> None:
        self._policy = policy
        self._denials = denials
        self._places = threading.Semaphore(limits.MAX_CONNECTIONS)
        self._open: set[socket.socket] = set()

    def start(self) -> str:
        """The address for the launcher."""
        address = f"\0mobpack-{os.urandom(16).hex()}"
        door = socket.socket(socket.AF_UNIX)
        door.bind(address)
        door.listen()
        door.settimeout(limits.START_SECONDS)
        _in_thread(lambda: self._serve(door))
        return address

    def _serve(self, door: socket.socket) -> None:
        with door:
            launcher = _accept_own_user(door)
        with launcher:
            for descriptor in socket.recv_fds(launcher, 1, 1)[1]:
                os.set_inheritable(descriptor, False)
                with socket.socket(fileno=descriptor) as listener:
                    self._accept_until_closed(listener, launcher)
        for connection in list(self._open):
            _shut(connection, socket.SHUT_RDWR)

    def _accept_until_closed(self, listener: socket.socket, launcher: socket.socket) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ)
            selector.register(launcher, selectors.EVENT_READ)
            while all(key.fileobj is listener for key, _ in selector.select()):
                if self._places.acquire(timeout=limits.WATCH_SECONDS):
                    self._take(listener.accept()[0])

    def _take(self, client: socket.socket) -> None:
        def serve() -> None:
            try:
                with client, client.makefile("rb") as source:
                    self._answer(client, source)
            finally:
                self._places.release()

        client.settimeout(limits.QUIET_SECONDS)
        _in_thread(serve)

    def _answer(self, client: socket.socket, source: BufferedReader) -> None:
        # Imported here, because most programs never ask.
        from mobpack.confinement import proxy_requests, routes

        try:
            request = proxy_requests.read_request(source)
            server, head = routes.connect(request, self._policy, self._denials)
        except routes.DeniedError as error:
            return _refuse(client, "403 Forbidden", error)
        except (OSError, NetworkError) as error:
            return _refuse(client, "502 Bad Gateway", error)
        except ValueError as error:
            return _refuse(client, "400 Bad Request", error)
        self._open.add(server)
        try:
            server.settimeout(limits.QUIET_SECONDS)
            server.sendall(head)
            if not request.is_tunnel:
                return _relay(client, server, proxy_requests.body_of(request, source))
            if not head:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            elif not _is_tunnel_open(client, server):
                return None
            return _relay(client, server, iter(lambda: source.read1(_CHUNK_BYTES), b""), ends=True)
        finally:
            self._open.discard(server)
            server.close()


def _is_tunnel_open(client: socket.socket, upstream: socket.socket) -> bool:
    """Until the operator's proxy agrees, it would take the program's bytes for new requests."""
    reply = b""
    while not reply.endswith(b"\r\n\r\n") and len(reply) < limits.MAX_REQUEST_HEAD_BYTES:
        if not (byte := upstream.recv(1)):
            break
        reply += byte
    status = reply.partition(b"\r\n")[0]
    client.sendall(status + b"\r\n\r\n")
    return status.partition(b" ")[2].startswith(b"2")


def _relay(
    client: socket.socket, server: socket.socket, sent: Iterable[bytes], *, ends: bool = False
) -> None:
    """`ends` tells the server when the program has no more to send."""

    def send() -> None:
        for piece in sent:
            server.sendall(piece)
        if ends:
            _shut(server, socket.SHUT_WR)

    sender = _in_thread(send)
    try:
        while piece := server.recv(_CHUNK_BYTES):
            client.sendall(piece)
    finally:
        _shut(client, socket.SHUT_RDWR)
        _shut(server, socket.SHUT_RDWR)
        sender.join()


def _refuse(client: socket.socket, status: str, error: Exception) -> None:
    body = f"{error}\n".encode(errors="replace")
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
    client.sendall(f"{head}Connection: close\r\n\r\n".encode() + body)


def _accept_own_user(door: socket.socket) -> socket.socket:
    while True:
        caller = door.accept()[0]
        credentials = caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        if _CREDENTIALS.unpack(credentials)[1] == os.geteuid():
            return caller
        caller.close()


def _shut(connection: socket.socket, how: int) -> None:
    with suppress(OSError):
        socket.socket.shutdown(connection, how)  # that of a TLS socket would drop its encryption


def _in_thread(work: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        with suppress(OSError, ValueError):  # either side may hang up or talk nonsense
            work()

    thread = threading.Thread(target=run, name="mobpack-proxy", daemon=True)
    thread.start()
    return thread
