"""The methods for schedules. A change opens the mob, which stays open while it has any to fire."""

from functools import partial

from mobpack_runtime.agent.typed_tools import Arguments
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.forwarding import forward
from mobpack_runtime.rpc.table import Result
from mobpack_runtime.services.schedules import Schedules as S
from mobpack_runtime.services.schedules.reading import StoredSchedules
from mobpack_runtime.services.schedules.records import Occurrence, Schedule
from mobpack_runtime.services.schedules.tools import Create, Latest, OfSchedule, Update


class ScheduleList(Result):
    schedules: list[Schedule]


class OccurrenceList(Result):
    occurrences: list[Occurrence]


async def _schedules(c: Connection, mob_id: str) -> S:
    return S.of(await c.runtime.mob(mob_id))


async def _stored(c: Connection, mob_id: str) -> StoredSchedules:
    mob = await c.runtime.look_at(mob_id)
    return await StoredSchedules.read(mob.log.journal, mob.id)


_read = partial(forward, _stored, scope="read_history")
_write = partial(forward, _schedules, result=Schedule, scope="send_command")

_read(
    "schedule/get", StoredSchedules.get, OfSchedule, Schedule, about="One schedule, ended or not."
)
_read(
    "schedule/list",
    StoredSchedules.live,
    Arguments,
    ScheduleList,
    about="Active and paused schedules.",
)
_read(
    "schedule/occurrences",
    StoredSchedules.occurrences,
    Latest,
    OccurrenceList,
    about="The latest firings.",
)

_write("schedule/create", S.create, Create, about="Have a message sent or a flow run by the clock.")
_write("schedule/update", S.update, Update, about="Replace the parts that are given.")
_write("schedule/pause", S.pause, OfSchedule, about="Stop firing until resumed.")
_write("schedule/resume", S.resume, OfSchedule, about="Fire again, from the next time on.")
_write("schedule/delete", S.delete, OfSchedule, about="End a schedule for good.")
