"""Work that starts by the clock."""

from mobpack_runtime.services.schedules.service import Schedules

__all__ = ["Schedules"]
