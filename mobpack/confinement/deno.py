"""A policy as the options of `deno run`, which denies all that they do not allow."""

import socket
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path

from mobpack.confinement.addresses import is_public
from mobpack.confinement.mounts import Layout, own_code
from mobpack.confinement.policy import Policy

WORKSPACE = "/pack"  # as Python sees it

_PRIVATE = """
    0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
    192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
"""
_CLOSED = ["--no-prompt", "--no-config", "--no-lock", "--no-remote", "--no-npm", "--no-code-cache"]


def options_for(policy: Policy) -> list[str]:
    """It looks up the policy's hosts, so it may block."""
    granted = policy.granted
    shared = [*granted.read, *granted.write]
    hidden = [path for path in granted.hidden if _meets(path, shared)]
    hosts = sorted(policy.reachable_hosts)
    lists = {
        "--allow-read": _paths([*policy.read, *shared]),
        "--deny-read": _paths(each for path in hidden for each in _around(path, policy.read)),
        "--allow-write": _paths(granted.write),
        "--deny-write": _paths([*granted.hidden, *own_code(), *policy.read]),
        "--allow-net": hosts,
        "--deny-net": _private_addresses(hosts, granted.hosts),
    }
    # An option with an empty list would allow everything.
    return [*_CLOSED, *(f"{name}={','.join(items)}" for name, items in lists.items() if items)]


def layout_of(policy: Policy) -> Layout:
    """For explaining a denial: what Python sees of the disk."""
    layout = Layout({}, {})
    layout.add("read", policy.granted.read)
    layout.add("write", policy.granted.write)
    layout.add("hidden", policy.granted.hidden)
    return layout


def _meets(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.resolve().is_relative_to(folder.resolve()) for folder in folders)


def _around(path: Path, needed: Collection[Path]) -> Iterator[Path]:
    """All in `path` but what is needed, since Deno lets no permission outweigh a denial."""
    if not any(each.is_relative_to(path) for each in needed):
        yield path
    elif path not in needed and path.is_dir():
        for entry in path.iterdir():
            yield from _around(entry, needed)


def _paths(paths: Iterable[Path]) -> list[str]:
    """Deno compares names, so each path is given both as it is written and as it really is."""
    names = (str(each) for path in paths for each in (path, path.resolve()))
    return [name.replace(",", ",,") for name in dict.fromkeys(names)]


def _private_addresses(hosts: Collection[str], granted: Collection[str]) -> list[str]:
    """Deno checks the address behind a name against these. It takes no ranges of IPv6."""
    ranges = [IPv4Network(each) for each in _PRIVATE.split()]
    for host in granted:
        with suppress(ValueError):
            spared = IPv4Network(host)
            ranges = [part for each in ranges for part in _without(each, spared)]
    found = {"::", "::1"}
    for host in hosts:
        with suppress(OSError, ValueError):
            addresses = socket.getaddrinfo(host.strip("[]"), None, socket.AF_INET6)
            found.update(str(each[4][0]).partition("%")[0] for each in addresses)
    private = {f"[{address}]" for address in found if not is_public(address)}
    return [*map(str, ranges), *sorted(private - {*granted})]


def _without(network: IPv4Network, spared: IPv4Network) -> Iterable[IPv4Network]:
    return network.address_exclude(spared) if spared.subnet_of(network) else [network]
