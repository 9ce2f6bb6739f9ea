"""The rules for proxies and certificates in `requests`, which only `oci` and `otel` bring."""

from typing import Any

import requests
from requests.adapters import HTTPAdapter

from mobpack.platform.proxies import proxy_for
from mobpack.platform.tls import tls_context


class _TrustingAdapter(HTTPAdapter):
    def __init__(self) -> None:
        super().__init__()
        self._context = tls_context()

    def build_connection_pool_key_attributes(
        self, request: requests.PreparedRequest, verify: Any, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify is True:  # or it names the certificates to trust
            pool["ssl_context"] = self._context
        return host, pool


class ProxiedSession(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        self.mount("https://", _TrustingAdapter())

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Each request comes through here, and so does each redirect. Raises NetworkError."""
        proxy = proxy_for(request.url or "")
        options["proxies"] = {"all": proxy} if proxy else {}
        return super().send(request, **options)

    def rebuild_proxies(self, prepared_request: Any, proxies: Any) -> dict[str, str]:
        """After a redirect, `requests` would add the password of a proxy that is not used."""
        return {}
