"""One run of the gateway: a client on stdio, and the dialect that it speaks."""

import asyncio
import signal
from argparse import Namespace

from mobpack.compat.dialect import Dialect
from mobpack.compat.stdio import Peer


async def run_gateway(arguments: Namespace) -> None:
    """Serve until standard input ends or a signal comes. Raises MobpackError."""
    peer = Peer()
    loop = asyncio.get_running_loop()
    dialect: Dialect
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(peer.hang_up))
    if arguments.persistent:
        from mobpack.compat.mobkit_identities import IdentityMobKit

        dialect = IdentityMobKit(peer)
    else:
        from mobpack.compat.meerkat import Meerkat
        from mobpack.compat.meerkat.mobs import realm_storage

        dialect = Meerkat(peer)
        await dialect.open(realm_storage(arguments))
    try:
        await peer.serve(dialect.answer)
    finally:
        await dialect.close()
        await peer.flush()
