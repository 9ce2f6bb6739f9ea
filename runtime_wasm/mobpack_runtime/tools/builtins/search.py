"""What the tools that search have in common."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from mobpack_runtime.limits.search import MAX_QUERY_CHARS

Query = Annotated[str, Meta(max_length=MAX_QUERY_CHARS)]


async def best_names(texts: Mapping[str, str], query: str) -> list[str]:
    """The names of the texts that fit a query, best first. Names are searched too."""
    from mobpack_runtime.documents import Part
    from mobpack_runtime.search.index import Index
    from mobpack_runtime.search.pacing import Pacer
    from mobpack_runtime.search.ranking import Ranking
    from mobpack_runtime.search.words import weigh_query

    index = Index()
    pacer = Pacer()
    names = list(texts)
    for number, name in enumerate(names):
        await pacer.run(index.add(number, name, [Part(texts[name])]))
    weights = weigh_query(query)
    found = {term: index.terms.postings(term) for term in weights}
    best = Ranking(index.lengths).best(weights, found)
    return list(dict.fromkeys(names[index.passages[number].document] for number in best))
