"""Where to cut, so that a change in one place leaves the cuts in other places where they were.

A change here changes the bytes of every large pack.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from zlib import crc32

_MOST_LINES = 8192  # looked at for one cut, which bounds the time that very short lines take


def groups(names: Sequence[str], sizes: Sequence[int], limit: int) -> list[slice]:
    """Cut a sequence into stretches of at most `limit`, or of one item that is larger.

    A stretch that is too long is cut before the name with the lowest hash. So a cut depends only
    on the items within `limit` of it, and stretches hold half of `limit` on average.
    """
    ranks = [crc32(name.encode()) for name in names]
    starts = list(accumulate(sizes, initial=0))
    # Cutting around the large ones first spares their neighbours being cut into scraps.
    large = [number for number, size in enumerate(sizes) if 2 * size > limit]
    cuts = {0, len(names), *large, *(number + 1 for number in large)}
    waiting = list(pairwise(sorted(cuts)))
    while waiting:
        first, end = waiting.pop()
        if end - first > 1 and starts[end] - starts[first] > limit:
            cut = ranks.index(min(ranks[first + 1 : end]), first + 1)
            cuts.add(cut)
            waiting += [(first, cut), (cut, end)]
    return [slice(first, end) for first, end in pairwise(sorted(cuts))]


def joined_frames(places: Sequence[int], starts: Sequence[int], limit: int) -> list[range]:
    """Stretches of a pack's file. `places` and `starts` are those of its `Body`."""
    packed = [end - start for start, end in pairwise(places)]
    sizes = [end - start for start, end in pairwise(starts)]
    names = list(map(str, zip(packed, sizes, strict=True)))  # they tell frames apart, unread
    return [range(places[each.start], places[each.stop]) for each in groups(names, packed, limit)]


def line_cut(data: memoryview) -> int:
    """How much of `data` to take: up to the line with the highest hash in its last quarter."""
    start = len(data) * 3 // 4
    lines = bytes(data[start:]).split(b"\n", _MOST_LINES)
    ranks = list(map(crc32, lines[1:-1]))  # the two outer ones are only parts of lines
    if not ranks:
        return len(data)
    count = ranks.index(max(ranks)) + 2
    return start + sum(map(len, lines[:count])) + count
