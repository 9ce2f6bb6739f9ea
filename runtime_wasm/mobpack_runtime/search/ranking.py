"""BM25 with more weight for words that recur, and the part of a passage to show."""

import heapq
import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence

from mobpack_runtime.limits.search import SEARCH_HITS, SNIPPET_CHARS
from mobpack_runtime.search.terms import Postings, terms_of
from mobpack_runtime.search.words import LEAST_SUBJECT_WEIGHT, words_of

_K1 = 1.2  # how slowly the repeats of a word stop counting
_B = 0.75  # how much a passage's length counts against it
_MAX_REPEATS = 2  # or a word in each row of a table would outweigh a rare one
# A word of a script that has spaces, or two characters of any other.
_TOKEN = re.compile(r"[!-\u0dff\u10a0-\u177f\u1e00-\u1fff]{1,100}|\S{1,2}")


class Ranking:
    def __init__(self, lengths: Sequence[int]) -> None:
        """`lengths` are the passages', in words."""
        mean = sum(lengths) / (len(lengths) or 1) or 1
        self._damping = [_K1 * (1 - _B + _B * length / mean) for length in lengths]

    def worth(
        self, weights: Mapping[str, float], found: Mapping[str, Postings]
    ) -> dict[str, float]:
        """The most that each term can add to a score."""
        worth = {}
        for term, weight in weights.items():
            if holders := len(found[term].passages):
                rarity = math.log((len(self._damping) + 1) / (holders + 0.5))
                # A passage repeats the words of its subject, and uses others in passing.
                repeats = min(sum(found[term].counts) / holders, _MAX_REPEATS)
                worth[term] = weight * rarity * repeats
        return worth

    def best(self, weights: Mapping[str, float], found: Mapping[str, Postings]) -> list[int]:
        """The best passages among those with a term that is not filler. Every term counts."""
        worth = self.worth(weights, found)
        damping = self._damping
        to_come = sum(worth.values())
        filler = {term for term in worth if weights[term] < LEAST_SUBJECT_WEIGHT}
        scores: dict[int, float] = {}
        for term in sorted(worth, key=lambda term: (term in filler, -worth[term])):
            most = worth[term]
            postings = found[term]
            leaders = heapq.nlargest(SEARCH_HITS, scores.values())
            to_beat = leaders[-1] if len(leaders) == SEARCH_HITS else 0
            if term not in filler and to_come >= to_beat:
                score_of = scores.get
                for number, count in zip(postings.passages, postings.counts, strict=True):
                    scores[number] = score_of(number, 0) + most * count / (count + damping[number])
            else:  # no other passage can catch up, so a common word need not be gone through
                scores = {
                    number: score + most * _share(postings, number, damping[number])
                    for number, score in scores.items()
                    if score + to_come >= to_beat
                }
            to_come = max(to_come - most, 0)
        return heapq.nlargest(SEARCH_HITS, sorted(scores), key=scores.__getitem__)


def _share(postings: Postings, number: int, damping: float) -> float:
    at = bisect_left(postings.passages, number)
    if at == len(postings.passages) or postings.passages[at] != number:
        return 0
    return postings.counts[at] / (postings.counts[at] + damping)


def snippet_starts(texts: Sequence[str], worth: Mapping[str, float]) -> list[int]:
    """Where in each text the stretch of SNIPPET_CHARS begins that holds the most of a query."""
    words = {token: words_of(token) for token in set(_TOKEN.findall(" ".join(texts)))}
    starts = tuple(term[: 2 if len(term) > 2 else 1] for term in worth)  # which stemming keeps
    terms = terms_of({word for each in words.values() for word in each if word.startswith(starts)})
    matching = {
        token: matched
        for token, each in words.items()
        if (matched := [terms[word] for word in each if terms.get(word) in worth])
    }
    return [_snippet_start(text, matching, worth) for text in texts]


def _snippet_start(text: str, matching: Mapping[str, list[str]], worth: Mapping[str, float]) -> int:
    matches = [found for found in _TOKEN.finditer(text) if found[0] in matching]
    inside: Counter[str] = Counter()
    first = best_start = best_end = 0
    best_worth = 0.0
    for match in matches:
        inside.update(matching[match[0]])
        while match.end() - matches[first].start() > SNIPPET_CHARS * 3 // 4:
            inside.subtract(matching[matches[first][0]])
            first += 1
        if (held := sum(worth[term] for term, count in inside.items() if count)) > best_worth:
            best_worth = held
            best_start = matches[first].start()
            best_end = match.end()
    start = min((best_start + best_end - SNIPPET_CHARS) // 2, len(text) - SNIPPET_CHARS)
    if start <= 0:
        return 0
    space = re.compile(r"\s+").search(text, start, best_start)
    return space.end() if space else start
