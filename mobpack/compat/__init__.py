"""`mobpack-gateway`: the RPC table over stdio, in the dialects of MobKit and Meerkat."""

import argparse
import sys

from mobpack.platform.collecting import lasting_imports

_ABOUT = """\
JSON-RPC over standard input and output, for the meerkat-sdk and meerkat-mobkit clients, which
start it themselves. Give them this program's path.

environment:
  MOBPACK_MODEL            provider/model for every member, or 'rehearsal'
  MOBPACK_ALLOW            powers that a client's definition may have, separated by spaces
  MOBPACK_MEERKAT_VERSION  the contract version to announce to meerkat-sdk"""


def main() -> None:
    parser = argparse.ArgumentParser(
        "mobpack-gateway", description=_ABOUT, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--persistent", action="store_true", help="speak MobKit's dialect")
    parser.add_argument("--realm", metavar="NAME", help="keep mobs under this name")
    parser.add_argument("--state-root", metavar="DIR", help="keep mobs in this folder")
    parser.add_argument("--realm-backend", metavar="KIND", help="'memory' keeps nothing")
    parser.add_argument("--isolated", action="store_true", help="keep nothing")
    # meerkat-sdk may pass these, which mean nothing here.
    parser.add_argument("--live-webrtc", action="store_true", help=argparse.SUPPRESS)
    for name in "--instance", "--context-root", "--user-config-root", "--live-ws":
        parser.add_argument(name, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    with lasting_imports():
        import asyncio

        from mobpack.compat.session import run_gateway
        from mobpack_runtime.errors import MobpackError

    try:
        asyncio.run(run_gateway(arguments))
    except MobpackError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
