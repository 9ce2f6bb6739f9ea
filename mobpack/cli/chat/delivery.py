"""The files that a chat's runs write."""

import tempfile
from pathlib import Path

from mobpack.cli.output import note
from mobpack.cli.remedies import explain
from mobpack.cli.run_files import deliver, note_written
from mobpack.platform.output_folder import write_files
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.runs.reports import RunReport


class Delivery:
    def __init__(self, output: Path | None, *, overwrite: bool, is_stored: bool) -> None:
        self._output = output
        self._overwrite = overwrite
        self._is_stored = is_stored

    async def hand_over(self, runtime: Runtime, report: RunReport) -> bool:
        """Write them, or say how to get them. False if the output folder did not take them."""
        outputs = await runtime.runs.open_files(report.run_id)
        if self._output is not None:
            try:
                await write_files(
                    report.files, outputs.read, self._output, overwrite=self._overwrite
                )
            except MobpackError as error:
                note(f"error: {explain(error)}")
            else:
                note_written(report.files, self._output)
                return True
        if self._is_stored:
            deliver(report, None, overwrite=False, quiet=False)
        else:  # they would be lost with the chat
            folder = Path(tempfile.mkdtemp(prefix="mobpack-chat-"))
            await write_files(report.files, outputs.read, folder, overwrite=False)
            note_written(report.files, folder)
        return self._output is None
