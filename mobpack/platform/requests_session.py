"""The rule for proxies in `requests`, which only the extras `oci` and `otel` bring."""

from typing import Any

import requests

from mobpack.platform.proxies import proxy_for


class ProxiedSession(requests.Session):
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Each request comes through here, and so does each redirect. Raises NetworkError."""
        proxy = proxy_for(request.url or "")
        options["proxies"] = {"all": proxy} if proxy else {}
        return super().send(request, **options)

    def rebuild_proxies(self, prepared_request: Any, proxies: Any) -> dict[str, str]:
        """After a redirect, `requests` would add the password of a proxy that is not used."""
        return {}
