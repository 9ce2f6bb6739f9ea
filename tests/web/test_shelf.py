"""The pieces of a pack that a site keeps."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from mobpack_runtime.browser.shelf import PiecedSource

DATA = bytes(range(200))
SPANS = st.lists(st.tuples(st.integers(0, 199), st.integers(0, 60)), max_size=12)


@given(SPANS)
def test_reads_give_the_packs_bytes_and_never_fetch_a_span_twice(spans):
    fetched = []

    async def fetch_range(url, offset, length):
        fetched.append(offset)
        return DATA[offset : offset + length]

    async def read_twice():
        source = PiecedSource(len(DATA), "pack", fetch_range)
        for _ in range(2):
            fetched.clear()
            for offset, length in spans:
                expected = DATA[offset : offset + length]
                assert await source.read(offset, len(expected)) == expected
        assert not fetched

    asyncio.run(read_twice())
