import os
import subprocess
import sys

import certifi
import pytest

PROGRAM = """
import sys
from mobpack.platform.aiohttp_import import import_aiohttp, note_only_user
from mobpack.platform.tls import tls_context
if sys.argv[1] == "command":
    note_only_user()
import_aiohttp()
from aiohttp.connector import _SSL_CONTEXT_VERIFIED as theirs
print(bool(theirs.get_ca_certs()), theirs.verify_mode.name, bool(tls_context().get_ca_certs()))
"""


@pytest.mark.parametrize(("user", "is_filled"), [("command", False), ("library", True)])
def test_only_the_command_leaves_aiohttps_own_context_empty(user, is_filled):
    env = os.environ | {"SSL_CERT_FILE": certifi.where()}
    said = subprocess.check_output([sys.executable, "-c", PROGRAM, user], env=env, text=True)
    assert said.split() == [str(is_filled), "CERT_REQUIRED", "True"]
