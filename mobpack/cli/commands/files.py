"""`mobpack files`."""

from pathlib import Path

import click

from mobpack.api.files import files
from mobpack.api.forms import wait_for
from mobpack.cli.options import url_option
from mobpack.cli.output import json_option, note, print_json, print_table, size_text
from mobpack.cli.run_files import note_written
from mobpack.cli.run_options import output_options


@click.command()
@click.argument("run_id")
@output_options
@url_option
@json_option
def files_command(
    run_id: str, output: Path | None, overwrite: bool, url: str | None, as_json: bool
) -> None:
    """List the files that a run wrote, or write them into a folder.

    \b
    Example:
      mobpack files 3f9a1c07be42 --output results
    """
    if url is None:
        listed = files(run_id, output, overwrite=overwrite)
    else:
        from mobpack.server.client import files_at

        listed = wait_for(files_at(url, run_id, output, overwrite=overwrite))
    if as_json:
        print_json(listed)
    elif not listed:
        note(f"Run {run_id} has written no files.")
    elif output is None:
        rows = [(file.name, size_text(file.size), file.media_type) for file in listed]
        print_table(("NAME", "SIZE", "TYPE"), rows)
    else:
        note_written(listed, output)
