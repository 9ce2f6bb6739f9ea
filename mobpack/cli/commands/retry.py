"""`mobpack retry`."""

from pathlib import Path

import click

from mobpack.api import runs as running
from mobpack.cli.driving import drive
from mobpack.cli.options import trust_options
from mobpack.cli.output import (
    json_option,
)
from mobpack.cli.run_options import allow_option, limit_changes_option, output_options, quiet_option
from mobpack_runtime.limits.runs import LimitValue
from mobpack_runtime.runs.reports import RunReport
from mobpack_signing.trust import TrustPolicy


@click.command()
@click.argument("run_id")
@allow_option
@limit_changes_option
@output_options
@trust_options
@quiet_option
@json_option
def retry_command(
    run_id: str,
    allow: tuple[str, ...],
    limits: dict[str, LimitValue],
    output: Path | None,
    overwrite: bool,
    trust: TrustPolicy,
    quiet: bool,
    as_json: bool,
) -> None:
    """Go on with a failed run, from the steps that failed.

    \b
    Example:
      mobpack retry 3f9a1c07be42 --limit max_tokens=4000000
    """

    async def start(watch: running.ResumeOptions) -> RunReport:
        options: running.ResumeOptions = {**watch, "allow": allow, "limits": limits, "trust": trust}
        return await running.retry_async(run_id, **options)

    drive(start, quiet, as_json, output=output, overwrite=overwrite)
