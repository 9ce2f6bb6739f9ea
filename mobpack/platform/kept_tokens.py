"""Tokens that outlast their server, so that an open page goes on after a restart."""

import hashlib
import os
import re
import secrets

from mobpack.platform.config_files import read_record, write_record
from mobpack.platform.home import user_folder
from mobpack_runtime.errors import InputError

_FORMAT = 1
_TOKEN = re.compile(r"[\w-]{32,}", re.ASCII)


def kept_token(purpose: str, *, renew: bool = False) -> str:
    """The same for each `purpose`, in a file that only its owner can read. Raises InputError."""
    name = hashlib.sha256(os.fsencode(purpose)).hexdigest()[:32]
    path = user_folder("data") / "tokens" / f"{name}.json"
    try:
        if renew or not path.exists():
            write_record(path, _FORMAT, "token", secrets.token_urlsafe(32), private=True)
        token = read_record(path, _FORMAT, "token", str)
    except ValueError:
        token = ""
    except OSError as error:
        raise InputError(f"cannot keep a token in {path}: {error.strerror}") from error
    if not _TOKEN.fullmatch(token):
        raise InputError(f"the token in {path} is damaged", case="damaged_token")
    return token
