"""How a pack that is not as it should be is refused."""

from mobpack_runtime.errors import RefusedError


class PackError(RefusedError):
    """The bytes are not a whole, well-formed pack within the limits."""

    code = "bad_pack"


class FrameError(PackError):
    """A frame does not decompress."""


def damaged(detail: str, kind: type[PackError] = PackError) -> PackError:
    return kind(
        f"the pack is damaged or was altered: {detail}. Get a fresh copy, or build it again.",
        code="altered",
    )


def too_large(what: str, limit: int) -> PackError:
    return PackError(f"{what} is over the limit of {limit:,}.", code="too_large")
