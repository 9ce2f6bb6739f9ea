"""`mobpack host`."""

import asyncio
from pathlib import Path

import click
import msgspec

from mobpack.api.mobs import Host
from mobpack.cli.options import LOCAL_PATH, trust_options
from mobpack.cli.output import note
from mobpack.cli.run_options import allow_option
from mobpack.cli.signals import interrupt_on_signals
from mobpack.platform.atomic import atomic_file
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_signing.trust import TrustPolicy


@click.command()
@click.option("--nats", "url", required=True, metavar="URL", help="The broker: nats:// or tls://.")
@click.option(
    "--descriptor-out",
    type=LOCAL_PATH,
    metavar="FILE",
    help="Where to write what a controller binds.",
)
@click.option("--rebind", is_flag=True, help="Forget the controller and write a new descriptor.")
@allow_option
@trust_options
def host_command(
    url: str, descriptor_out: Path | None, rebind: bool, allow: tuple[str, ...], trust: TrustPolicy
) -> None:
    """Run the members that a controller places here, with this machine's keys, trust and grants.

    \b
    Example:
      mobpack host --nats tls://broker.example.com:4222 --descriptor-out host.json
    """
    from mobpack.hosts.member_host import member_host

    async def serve() -> None:
        async with member_host(url, Host(allow=allow, trust=trust), rebind=rebind) as host:
            if (descriptor := host.descriptor) is None:
                note(f"Host {host.id} is serving its controller.")
            elif descriptor_out is None:
                raise InputError("this host has no controller yet; give --descriptor-out FILE")
            else:
                with atomic_file(descriptor_out) as file:
                    Path(file.name).chmod(0o600)
                    file.write(msgspec.json.encode(descriptor) + b"\n")
                note(f"Host {host.id} is ready. Next: mobpack hosts bind {descriptor_out}")
            reason = await asyncio.shield(host.stopped)
            raise MobpackError(
                f"host {host.id} has stopped: {reason}; see --rebind", code="host_stopped"
            )

    interrupt_on_signals()
    asyncio.run(serve())
