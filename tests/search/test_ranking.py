import random
import re
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mobpack_runtime.documents import Part
from mobpack_runtime.documents.text import markdown_parts
from mobpack_runtime.limits.search import (
    MAX_JOINED_CHARS,
    PASSAGE_CHARS,
    SEARCH_HITS,
    SNIPPET_CHARS,
)
from mobpack_runtime.search.index import Index
from mobpack_runtime.search.ranking import Ranking, snippet_starts
from mobpack_runtime.search.words import prepared, weigh_query


def index_of(texts):
    index = Index()
    for number, text in enumerate(texts):
        deque(index.add(number, "", list(markdown_parts(text))), maxlen=0)
    return index


def best(index, query):
    weights = weigh_query(query)
    return Ranking(index.lengths).best(
        weights, {term: index.terms.postings(term) for term in weights}
    )


def test_no_word_of_a_query_is_dropped_among_50_000_files():
    texts = ["parcel crate" if number % 2 else "invoice crate" for number in range(50_000)]
    texts += ["zebra crate"] * 20 + ["zebra invoice", "parcel invoice"]
    index = index_of(texts)
    assert best(index, "zebra invoice")[0] == 50_020
    assert best(index, "parcel invoice")[0] == 50_021
    assert best(index, " ".join(f"absent{n}" for n in range(100)) + " zebra")[0] == 50_000


def test_the_short_cuts_change_no_ranking():
    chance = random.Random(1)
    words = [f"w{rank}" for rank in range(1, 200)]
    odds = [1 / rank for rank in range(1, 200)]
    texts = [" ".join(chance.choices(words, odds, k=chance.randint(5, 80))) for _ in range(400)]
    index = index_of(texts)
    ranking = Ranking(index.lengths)
    for _ in range(100):
        weights = weigh_query(" ".join(chance.choices(words, odds, k=chance.randint(1, 12))))
        found = {term: index.terms.postings(term) for term in weights}
        scores = [0.0] * len(texts)
        for term, most in ranking.worth(weights, found).items():
            for number, count in zip(found[term].passages, found[term].counts, strict=True):
                scores[number] += most * count / (count + ranking._damping[number])
        expected = [score for score in sorted(scores, reverse=True)[:SEARCH_HITS] if score]
        assert [scores[n] for n in ranking.best(weights, found)] == pytest.approx(expected)


@pytest.mark.parametrize("title", ["# Refunds", "Refunds"])
def test_a_title_outweighs_a_mention(title):
    texts = [
        "# Post\n\nRefunds are rare, and refunds are slow.",
        f"{title}\n\nThey take a week to reach a card.",
    ]
    assert best(index_of(texts), "refund") == [1, 0]


def test_a_section_is_found_by_the_headings_above_it():
    index = index_of(["# Norway\n\n## Fees\n\nTen.\n\n# Peru\n\n## Fees\n\nFive.\n"])
    assert index.passages[best(index, "peru fees")[0]].place.headings == ("Peru", "Fees")


@given(st.lists(st.tuples(st.text(), st.integers(1, 3000)), max_size=4))
def test_passages_cover_any_text_in_bounded_pieces(runs):
    text = "".join(piece[:8] * times for piece, times in runs)
    index = Index()
    deque(index.add(0, "name", [Part(text)]), maxlen=0)
    pieces = [text[passage.start : passage.end] for passage in index.passages]
    assert "".join(pieces) == text
    assert max(map(len, pieces)) <= PASSAGE_CHARS


@given(st.text(), st.text(), st.integers(0, 200))
def test_any_query_is_text_and_a_snippet_holds_the_match(noise, query, times):
    text = f"{noise[:20] * times} zebras {noise[:20] * times}"
    index = index_of([text.replace("#", "")[:PASSAGE_CHARS] + " word"])
    assert best(index, f"word {query}")
    (start,) = snippet_starts([text], weigh_query("zebra"))
    assert "zebra" in text[start : start + SNIPPET_CHARS].lower()


def test_a_snippet_is_where_most_of_the_query_is():
    text = "A refund. " + "Other words. " * 80 + "The card gets a refund. " + "More. " * 80
    (start,) = snippet_starts([text], weigh_query("refund card"))
    assert "The card gets a refund." in text[start : start + SNIPPET_CHARS]
    assert text[start - 1] == " "


@given(st.lists(st.sampled_from(["a", "b7", "xyz" * 12, "-", ".", "_", "\n", " "])).map("".join))
def test_each_pair_of_words_that_a_mark_joins_is_also_indexed_as_one(text):
    pieces = re.split(r"([a-z0-9]+)", text)
    joined = [
        first[-MAX_JOINED_CHARS:] + second[:MAX_JOINED_CHARS]
        for first, between, second in zip(pieces[1::2], pieces[2::2], pieces[3::2], strict=False)
        if between in ("-", ".", "_", "-\n")
    ]
    assert prepared(text) == " ".join([text, *joined])
