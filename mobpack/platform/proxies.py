"""The rule for proxies, which every HTTP client here follows.

Each library has a rule of its own, and they disagree on loopback, `NO_PROXY` and SOCKS.
"""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import (
    BaseHandler,
    HTTPSHandler,
    OpenerDirector,
    ProxyHandler,
    Request,
    build_opener,
    getproxies,
    proxy_bypass,
)

from mobpack_runtime.ports import NetworkError
from mobpack_runtime.urls import is_http_url


def proxy_for(url: str) -> str | None:
    """The URL of the HTTP proxy to use, if any. Raises NetworkError for another kind of proxy."""
    parts = urlsplit(url)
    host = (parts.hostname or "").removesuffix(".")
    if _is_this_machine(host):
        return None
    proxies = getproxies()
    scheme = parts.scheme if parts.scheme in proxies else "all"
    proxy = proxies.get(scheme)
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    if any(_covers(entry.strip().lower(), host) for entry in proxies.get("no", "").split(",")):
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    if not is_http_url(proxy):
        raise NetworkError(
            f"{scheme.upper()}_PROXY cannot be used, as only HTTP proxies are supported; set "
            f"{parts.scheme.upper()}_PROXY to one, or add {host} to NO_PROXY",
            code="blocked",
        )
    return proxy


def _is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _covers(entry: str, host: str) -> bool:
    """The forms of a `NO_PROXY` entry that `proxy_bypass` does not know."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    return entry == "*" or (entry.startswith("*.") and host.endswith(entry[1:]))


def url_opener(*handlers: type[BaseHandler]) -> OpenerDirector:
    """An opener of `urllib` that follows the rule, also after a redirect."""
    from mobpack.platform.tls import tls_context

    return build_opener(_ProxyHandler({}), HTTPSHandler(context=tls_context()), *handlers)


class _ProxyHandler(ProxyHandler):
    def http_open(self, request: Request) -> object:
        if request.has_proxy() or (proxy := proxy_for(request.full_url)) is None:
            return None
        return self.proxy_open(request, proxy, request.type)

    https_open = http_open
