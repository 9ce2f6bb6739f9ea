"""Decides whether the proxy may reach a host, and connects to it."""

import socket
from base64 import b64encode
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

from mobpack.confinement.addresses import is_public
from mobpack.confinement.denials import Denials
from mobpack.confinement.policy import Policy
from mobpack.confinement.proxy_requests import Request
from mobpack.platform.proxies import proxy_for
from mobpack.platform.tls import tls_context
from mobpack_runtime.limits.confinement import CONNECT_SECONDS


class DeniedError(Exception):
    pass


def connect(request: Request, policy: Policy, denials: Denials) -> tuple[socket.socket, bytes]:
    """The connection, and the head to send on it. Raises DeniedError, OSError and NetworkError."""
    is_operator_s = (request.host, request.port) in policy.origins
    if not is_operator_s:
        _check_name(request.host, policy, denials)
    scheme = "https" if request.is_tunnel else "http"
    upstream = proxy_for(f"{scheme}://{request.authority}")
    try:
        found = socket.getaddrinfo(request.host.strip("[]"), request.port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        if upstream is None:
            raise
        found = []  # behind a proxy, often only the proxy can look up a name
    addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
    allowed = [
        each for each in addresses if is_operator_s or _is_allowed(each, policy.granted.hosts)
    ]
    refused = [each for each in addresses if each not in allowed]
    # The operator's proxy picks an address by itself, so there every one must be allowed.
    if refused and (upstream or not allowed):
        address = min(refused, key=lambda each: ":" in each)
        act = f"reach {request.host} at the private address {address}"
        raise DeniedError(denials.refuse(act, f"net:{_as_host(address)}"))
    if upstream:
        return _through(urlsplit(upstream), request)
    head = b"" if request.is_tunnel else request.head(request.path)
    # By address, since a second look-up could give another.
    for address in allowed[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, request.port), CONNECT_SECONDS), head
    return socket.create_connection((allowed[-1], request.port), CONNECT_SECONDS), head


def _check_name(host: str, policy: Policy, denials: Denials) -> None:
    """Before any look-up, which would itself carry a name out."""
    if host in policy.reachable_hosts:
        return
    raise DeniedError(denials.refuse_host(host))


def _is_allowed(address: str, granted: Collection[str]) -> bool:
    return is_public(address) or _as_host(address) in granted


def _as_host(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def _through(proxy: SplitResult, request: Request) -> tuple[socket.socket, bytes]:
    is_secure = proxy.scheme == "https"
    place = proxy.hostname or "", proxy.port or (443 if is_secure else 80)
    connection = socket.create_connection(place, CONNECT_SECONDS)
    if is_secure:
        connection = tls_context().wrap_socket(connection, server_hostname=place[0])
    more = []
    if proxy.username is not None:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        more.append(f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}")
    if request.is_tunnel:
        return connection, request.head(request.authority, *more)
    if request.method == "TRACE":  # whose answer would repeat the operator's login
        connection.close()
        raise DeniedError("TRACE is not passed on")
    return connection, request.head(f"http://{request.authority}{request.path}", *more)
