"""A pack as an OCI artifact: an empty config and one layer.

oras finds the user's Docker credentials and trades them for tokens. The transfers are made here,
because its own hold a whole blob in memory, have no timeout, and retry a refusal for minutes.
"""

import os
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any, BinaryIO
from urllib.parse import urljoin

import msgspec
from msgspec import Meta, Struct

from mobpack.packs.registry.https import CHUNK_BYTES
from mobpack.packs.registry.patching import Part, range_header, whole_size
from mobpack.packs.registry.references import OciName, check_next_url, is_loopback
from mobpack.platform.extras import missing_extra
from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import PackError
from mobpack_runtime.pack.errors import damaged, too_large
from mobpack_runtime.ports import NetworkError
from mobpack_signing.errors import InputError

try:
    import requests
    from oras.auth.token import TokenAuth
    from oras.auth.utils import authHeader

    from mobpack.platform.requests_session import ProxiedSession
except ImportError:
    raise missing_extra("oci", "OCI registries") from None

ARTIFACT_TYPE = "application/vnd.mobpack.pack.v1"
LAYER_TYPES = {
    "mobpack": "application/vnd.mobpack.pack.v1.tar+zstd",
    "meerkat": "application/vnd.mobpack.meerkat.v1.tar+gzip",
}
MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
# Asking for these too gets an image refused as an image, not as missing.
_ACCEPTED = (
    MANIFEST_TYPE,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
_EMPTY_CONFIG = b"{}"
# Docker Hub goes by other names in its API and in the credentials file.
_API_HOSTS = {"docker.io": "registry-1.docker.io"}
_LOGIN_NAMES = {"docker.io": "https://index.docker.io/v1/"}


class Descriptor(Struct, rename="camel", omit_defaults=True):
    media_type: str
    digest: Annotated[str, Meta(pattern=r"\Asha256:[0-9a-f]{64}\Z")]
    size: Annotated[int, Meta(ge=0)]
    annotations: dict[str, str] = {}


class _Manifest(Struct, rename="camel"):
    schema_version: int = 2
    media_type: str = MANIFEST_TYPE
    artifact_type: str = ""
    config: Descriptor | None = None
    layers: list[Descriptor] = []
    annotations: dict[str, str] = {}


class _Session(ProxiedSession):
    """Holds redirects and token requests to the same rules as the first request."""

    def __init__(self, first_url: str) -> None:
        super().__init__()
        self._first_url = first_url

    def send(self, request: requests.PreparedRequest, **kwargs: Any) -> requests.Response:
        check_next_url(request.url or "", self._first_url)
        return super().send(request, **kwargs | {"timeout": limits.NETWORK_SECONDS})


class _DockerLogin(TokenAuth):  # type: ignore[misc]
    def __init__(self, registry: str, session: requests.Session) -> None:
        super().__init__()
        self.session = session
        self._tls_verify = True
        self._registry = registry
        self._identity_token: str | None = None

    def answer(self, challenge: requests.Response) -> str | None:
        """The Authorization header that a 401 asks for, if there is one to give."""
        if not self._auth_config:
            self._load_credentials()
        if challenge.headers.get("WWW-Authenticate", "").lower().startswith("basic"):
            return f"Basic {self._basic_auth}" if hasattr(self, "_basic_auth") else None
        if "realm=" not in challenge.headers.get("WWW-Authenticate", ""):
            return None
        try:
            headers, _ = self.authenticate_request(challenge, {}, refresh=True)
        except (requests.JSONDecodeError, AttributeError):  # oras expects a JSON object
            raise NetworkError(f"the token service of {self._registry} gave no token.") from None
        authorization: str | None = headers.get("Authorization")
        return authorization

    def request_anonymous_token(self, h: authHeader) -> str | None:
        token: str | None = None if self._identity_token else super().request_anonymous_token(h)
        return token

    def request_token(self, h: authHeader) -> str | None:
        """An identity token is OAuth2's refresh token, which oras does not know."""
        if self._identity_token:
            form = {
                "grant_type": "refresh_token",
                "refresh_token": self._identity_token,
                "client_id": "mobpack",
                "service": h.service,
                "scope": h.scope,
            }
            # A redirect would take the form, and so the secret, wherever it led.
            response = self.session.post(h.realm, data=form, allow_redirects=False)
            if response.status_code != 404:  # which says that the service lacks OAuth2
                return response.json().get("access_token") if response.status_code == 200 else None
        token: str | None = super().request_token(h)
        return token

    def _load_auth(self, hostname: str) -> bool:
        stored = self._auth_config["auths"].get(hostname) or {}
        is_found = super()._load_auth(hostname)
        self._identity_token = stored.get("identitytoken")
        with suppress(ValueError):  # the registry is the judge of a login that is not base64
            user, _, secret = b64decode(getattr(self, "_basic_auth", "")).decode().partition(":")
            if user == "<token>":  # how a credential helper marks an identity token
                self._identity_token = secret
        return bool(is_found or self._identity_token)

    def _load_credentials(self) -> None:
        path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
        try:
            text = path.read_text("utf-8-sig") if path.exists() else "{}"
            given = msgspec.json.decode(text, type=dict)
        except ValueError as error:
            raise InputError(f"{path} is damaged ({error}). Run `docker login` again.") from None
        self._auth_config: dict[str, Any] = {"auths": {}} | {k: v for k, v in given.items() if v}
        # oras checks neither the file nor a helper's answer, and errors would quote the secret.
        try:
            if not self._load_auth(_LOGIN_NAMES.get(self._registry, self._registry)):
                self._load_auth(f"https://{self._registry}")
            secrets = getattr(self, "_basic_auth", "") + (self._identity_token or "")
            is_sound = bool(re.fullmatch("[!-~]*", secrets))
        except (AttributeError, LookupError, TypeError, ValueError):
            is_sound = False
        if not is_sound:
            raise InputError(
                f"{path}, or the credential helper that it names, gives a damaged login for "
                f"{self._registry}. Run `docker login {self._registry}` again."
            )


class Repository:
    """Methods raise InputError for what the registry refuses, PackError, and NetworkError."""

    def __init__(self, name: OciName) -> None:
        self._name = name
        host = _API_HOSTS.get(name.registry, name.registry)
        self._origin = f"{'http' if is_loopback(f'//{host}') else 'https'}://{host}/"
        self._base = f"{self._origin}v2/{name.repository}/"
        self._session = _Session(self._origin)
        self._login = _DockerLogin(name.registry, self._session)
        self._authorization: str | None = None

    def close(self) -> None:
        self._session.close()

    def find_pack(self) -> tuple[str, Descriptor]:
        """The manifest's SHA-256, and the layer that is the pack."""
        path = f"manifests/{self._name.version}"
        body = b"".join(self._get(path, limits.MAX_OCI_MANIFEST_BYTES, ", ".join(_ACCEPTED)))
        try:
            manifest = msgspec.json.decode(body, type=_Manifest)
        except (ValueError, RecursionError):
            manifest = _Manifest()
        layers = [layer for layer in manifest.layers if layer.media_type in LAYER_TYPES.values()]
        if manifest.artifact_type != ARTIFACT_TYPE or len(layers) != 1:
            kind = f"a {manifest.artifact_type[:100]}" if manifest.artifact_type else "an image"
            raise PackError(f"{self._name} is not a pack: it is {kind}.", code="not_a_pack")
        if layers[0].size > limits.MAX_DOWNLOAD_BYTES:
            raise too_large(f"the size of {self._name} in bytes", limits.MAX_DOWNLOAD_BYTES)
        return sha256(body).hexdigest(), layers[0]

    def download(self, layer: Descriptor) -> Iterator[bytes]:
        return self._get(f"blobs/{layer.digest}", layer.size, "*/*")

    def download_range(self, layer: Descriptor, span: range) -> Part:
        with self._request("GET", f"blobs/{layer.digest}", range_header(span)) as response:
            size = whole_size(response.status_code, response.headers.get("Content-Range"), span)
            if size != layer.size:
                raise damaged(f"{self._name} does not have the size in its manifest")
            return Part(b"".join(self._chunks(response, len(span))), size)

    def upload(self, file: BinaryIO, layer: Descriptor, annotations: dict[str, str]) -> str:
        """Returns the manifest's SHA-256. It holds no time, so it is the same on every push."""
        digest = f"sha256:{sha256(_EMPTY_CONFIG).hexdigest()}"
        config = Descriptor("application/vnd.oci.empty.v1+json", digest, len(_EMPTY_CONFIG))
        self._put_blob(BytesIO(_EMPTY_CONFIG), config)
        self._put_blob(file, layer)
        manifest = msgspec.json.encode(
            _Manifest(
                schema_version=2,
                media_type=MANIFEST_TYPE,
                artifact_type=ARTIFACT_TYPE,
                config=config,
                layers=[layer],
                annotations=annotations,
            )
        )
        self._put(f"manifests/{self._name.version}", BytesIO(manifest), MANIFEST_TYPE)
        return sha256(manifest).hexdigest()

    def _put_blob(self, file: BinaryIO, blob: Descriptor) -> None:
        with self._request("HEAD", f"blobs/{blob.digest}", may_be_missing=True) as response:
            if response.ok:
                return
        with self._request("POST", "blobs/uploads/") as response:
            url = urljoin(response.url, response.headers.get("Location", ""))
        url += f"{'&' if '?' in url else '?'}digest={blob.digest}"
        self._put(url, file, "application/octet-stream")

    def _put(self, path: str, body: BinaryIO, kind: str) -> None:
        with self._request("PUT", path, {"Content-Type": kind}, body):
            pass

    def _get(self, path: str, limit: int, accept: str) -> Iterator[bytes]:
        with self._request("GET", path, {"Accept": accept}) as response:
            yield from self._chunks(response, limit)

    def _chunks(self, response: requests.Response, limit: int) -> Iterator[bytes]:
        for chunk in response.iter_content(CHUNK_BYTES):
            if (limit := limit - len(chunk)) < 0:
                raise damaged(f"{self._name.registry} sent more than it should")
            yield chunk

    @contextmanager
    def _request(
        self,
        method: str,
        path: str,
        headers: dict[str, str] | None = None,
        body: BinaryIO | None = None,
        may_be_missing: bool = False,
    ) -> Iterator[requests.Response]:
        url = urljoin(self._base, path)

        def send() -> requests.Response:
            if body:
                body.seek(0)
            # An upload may be sent on to a storage host, which is not to see the credentials.
            authorization = self._authorization if url.startswith(self._origin) else None
            sent = (headers or {}) | ({"Authorization": authorization} if authorization else {})
            return self._session.request(method, url, data=body, headers=sent, stream=True)

        try:
            response = send()
            if response.status_code == 401 and response.url.startswith(self._origin):
                self._authorization = self._login.answer(response)
                if self._authorization:
                    response.close()
                    response = send()
            with response:
                if not (response.ok or (may_be_missing and response.status_code == 404)):
                    raise self._failure(response)
                yield response
        except requests.RequestException as error:
            cause: BaseException = error
            while cause.__context__:  # the outer ones only wrap it, with URLs that may hold tokens
                cause = cause.__context__
            raise NetworkError(f"cannot reach {self._name.registry}: {cause}") from None

    def _failure(self, response: requests.Response) -> InputError | NetworkError:
        status = response.status_code
        registry = self._name.registry
        if status in (401, 403):
            return InputError(
                f"access to {self._name} was denied. Run `docker login {registry}`.", code="denied"
            )
        if status == 404:
            return InputError(f"there is no {self._name}.", code="not_found")
        said = next(response.iter_content(300), b"").decode(errors="replace").strip()
        kind = InputError if status < 500 else NetworkError
        return kind(f"{registry} answered {status} {response.reason}. {said}".strip())
