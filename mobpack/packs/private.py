"""What is never packed, whatever the source form and whatever `include` says."""

import os
import re
from pathlib import Path

from mobpack.packs.keys import without_utf16
from mobpack.platform.atomic import TEMPORARY_SUFFIX
from mobpack_runtime.limits.packs import SECRET_SCAN_BYTES

OWN_OUTPUT = "made by mobpack"
PRIVATE_KEY = "private key"
CREDENTIALS = "credentials"
ENVIRONMENT_FILE = "environment file"
CACHE = "cache"

_CREDENTIAL_NAMES = (
    *(".ssh", ".gnupg", ".password-store", ".rkat"),
    *(".aws", ".azure", ".kube", ".oci", ".gsutil", ".boto", ".s3cfg", ".dockercfg", "kubeconfig"),
    *(".terraformrc", ".terraform.d", ".vault-token", ".databrickscfg", "rclone.conf"),
    *(".netrc", "_netrc", ".authinfo", ".git-credentials", ".gitcookies", ".htpasswd"),
    *(".npmrc", ".pypirc", "kaggle.json", "application_default_credentials.json"),
    *(".pgpass", "pgpass.conf", ".pg_service.conf", ".my.cnf", ".mylogin.cnf"),
    *(".secrets", ".credentials", ".credentials.json"),
)
_CREDENTIAL_ENDINGS = (
    *(".kubeconfig", ".tfstate", ".tfstate.backup", ".publishsettings"),
    *(".kdbx", ".jks", ".keystore", ".keytab", ".keychain", ".keychain-db"),
)
# Names that hold credentials only in a folder of a certain name.
_CREDENTIAL_PLACES = (
    *("/.docker/config.json", "/containers/auth.json", "/.config/gcloud", "/.config/gh"),
    *("/.config/hub", "/.m2/settings.xml", "/.gradle/gradle.properties", "/.composer/auth.json"),
    *("/huggingface/token", "/huggingface/stored_tokens", "/.huggingface/token"),
    *("/.codex/auth.json", "/.gemini/oauth_creds.json", "/config/master.key"),
)
_HISTORY = re.compile(r"\.\w+_history")
_LIKELY_CREDENTIALS = re.compile(
    r"credentials|secrets|(credentials|secrets)\.(txt|xml)|token\.(json|pickle)"
    r"|(.*_)?(credentials|accesskeys)\.csv|client_secret.*\.json"
    r"|(.*[-_.](?=credentials)|.*\.)?(credentials|secrets?|service[-_]account)(\.\w+)?"
    r"\.(json|toml|ya?ml|ini|cfg|conf|properties|tfvars)(~|\.bak|\.old|\.orig)?"
)

_NAMES = {
    **dict.fromkeys((".git", ".hg", ".svn", ".bzr", ".jj", "_darcs"), "version control"),
    **dict.fromkeys((".venv", ".tox", ".nox", ".direnv"), "virtual environment"),
    **dict.fromkeys((".env", ".envrc", ".flaskenv", ".dev.vars"), ENVIRONMENT_FILE),
    **dict.fromkeys(_CREDENTIAL_NAMES, CREDENTIALS),
    **dict.fromkeys(
        ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ds_store", "thumbs.db"),
        CACHE,
    ),
}

# Armour followed by a key's body, not a mere mention. In JSON, line breaks are escapes.
_ARMOURED = re.compile(
    rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]|[\w-]{1,30}: [^\n\\]{0,100}[\n\\]n?){0,80}+"
    rb"[A-Za-z0-9+/\\]{40}"
)
_WHOLE_FILE = re.compile(
    rb"PuTTY-User-Key-File-"
    rb"|(?:#[^\n]*\n){0,5}AGE-SECRET-KEY-1"
    rb"|\x30(?:[\x20-\x7f]|\x81.|\x82..)\x02\x01(?:\x00[\x30\x02]|\x01[\x30\x04]|\x03\x30)",  # DER
    re.DOTALL,
)
_HEX_SEED = re.compile(rb"(?:\xef\xbb\xbf)?\s*[0-9a-fA-F]{64}\s*")
_NOT_A_SEED = (".pub", ".sha256", ".sha256sum", ".sum", ".checksum", ".digest", ".hash")


def reason_by_name(name: str) -> str | None:
    name = name.lower()
    if name.startswith((".env.", ".env-", ".env_")) or name.endswith((".env", ".env~")):
        return ENVIRONMENT_FILE
    if name.endswith(_CREDENTIAL_ENDINGS) or _HISTORY.fullmatch(name):
        return CREDENTIALS
    if name.endswith((".mobpack", TEMPORARY_SUFFIX)):
        return OWN_OUTPUT
    return _NAMES.get(name)


def reason_by_place(place: str) -> str | None:
    return CREDENTIALS if place.replace(os.sep, "/").lower().endswith(_CREDENTIAL_PLACES) else None


def is_named_like_credentials(name: str) -> bool:
    """Of a file. A schema or a prompt may have such a name too, so the team's own are spared."""
    return _LIKELY_CREDENTIALS.fullmatch(name.lower()) is not None


def reason_by_marker(folder: str) -> str | None:
    """Folders that may have any name are known by a file in them."""
    if os.path.lexists(f"{folder}/pyvenv.cfg") or os.path.lexists(f"{folder}/conda-meta"):
        return "virtual environment"
    if os.path.lexists(f"{folder}/site.json") and (site := Path(folder, "site.json")).is_file():
        with site.open("rb") as file:
            return OWN_OUTPUT if b'"mobpack_site"' in file.read(SECRET_SCAN_BYTES) else None
    return None


def holds_private_key(path: str, start: bytes) -> bool:
    """Judged by the file's first bytes. Meerkat's key is 64 hex digits, as a checksum is."""
    start = without_utf16(start)
    if _WHOLE_FILE.match(start):
        return True
    if len(start) < 256 and _HEX_SEED.fullmatch(start):
        return not path.lower().endswith(_NOT_A_SEED)
    at = start.find(b"-----BEGIN", 0, SECRET_SCAN_BYTES)
    return at >= 0 and _ARMOURED.search(start, at, SECRET_SCAN_BYTES + 1024) is not None
