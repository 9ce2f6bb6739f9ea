"""Every client trusts the system's certificates, unless SSL_CERT_FILE names others."""

import ssl
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import pytest
import requests
import truststore

from mobpack.platform.http import HttpClient
from mobpack.platform.proxies import url_opener
from mobpack.platform.requests_session import ProxiedSession
from mobpack_runtime.ports import NetworkError
from tests.packs.test_registry import serving


def certificate(path):
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    path.write_bytes(subprocess.check_output(["openssl", *request.split(), "-keyout", "-"]))
    return str(path)


async def as_a_model_call(url):
    http = HttpClient()
    try:
        async with http.post(url, {}, b"") as response:
            return response.status == 200
    finally:
        await http.close()


async def as_a_download(url):
    with url_opener().open(url) as response:
        return response.status == 200


async def as_a_registry_call(url):
    with ProxiedSession() as session:
        return session.get(url).ok


@pytest.mark.parametrize("reach", [as_a_model_call, as_a_download, as_a_registry_call])
async def test_the_systems_store_is_used_where_openssl_has_none(reach, tmp_path, monkeypatch):
    ours = certificate(tmp_path / "server.pem")
    for name in "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE":
        monkeypatch.delenv(name, raising=False)
    # The system's own store cannot be changed by a test, so truststore is shown another.
    store = partial(_with_store, path=ours)
    monkeypatch.setattr(sys.modules[truststore.SSLContext.__module__], "_configure_context", store)
    paths = ssl.get_default_verify_paths()._replace(cafile=None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    with serving(lambda request: (200, {}, b""), ours) as host:
        assert await reach(f"https://{host}/")
        monkeypatch.setenv("SSL_CERT_FILE", certificate(tmp_path / "other.pem"))
        with pytest.raises((NetworkError, OSError, requests.RequestException), match="certificate"):
            await reach(f"https://{host}/")


@contextmanager
def _with_store(context, path):
    context.load_verify_locations(path)
    yield
