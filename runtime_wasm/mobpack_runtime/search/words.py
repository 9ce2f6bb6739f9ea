"""From text to the words that are indexed and looked up. A change needs a new `files.FORMAT`."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from operator import add

from mobpack_runtime.limits.search import MAX_JOINED_CHARS
from mobpack_runtime.search.terms import terms_of

# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, and Korean joins particles to
# its words. Their terms are single characters and pairs of neighbours.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_UNSPACED_RUN = f"[{_UNSPACED}]+"  # compiled on first use, which takes a while
_LETTER = r"[^\0-/:-@\[-`{-\x7f]"  # as FTS5's `ascii` tokenizer has it
_WORD = re.compile(f"{_LETTER}+")
# A joint is a mark between two letters, and a hyphen may end its line. A search that starts with
# the mark is quick, so the half before it is found in the reversed text.
_HALF = f"({_LETTER}{{1,{MAX_JOINED_CHARS}}})"
_HALF_AFTER_JOINT = re.compile(rf"[-./:_](?<={_LETTER}.)(?:(?<=-)\n)?{_HALF}")
_HALF_BEFORE_JOINT = re.compile(rf"[-./:_](?:(?<={_LETTER}.)|(?<={_LETTER}\n-)){_HALF}")
_BEYOND_ASCII = re.compile(r"[^\0-\x7f][^\0-\x7f]*+(?:[ ,.]++[^\0-\x7f]++)*+")
# Unicode does not count the vowels of Indic scripts and of Thai as letters.
_NOT_OF_A_WORD = rf"[^\0-\x7f\w\u0900-\u0963\u0966-\u0dff{_UNSPACED}]"
# Accents, Hebrew and Arabic vowel points, and what is invisible.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670\xad\u200c\u200d\u2060]"
)
# Letters that Unicode does not take apart.
_PLAIN_LETTERS = str.maketrans(
    {
        "ø": "o",
        "æ": "ae",
        "œ": "oe",
        "ð": "d",
        "đ": "d",
        "ħ": "h",
        "\u0131": "i",
        "ł": "l",
        "ŧ": "t",
        "þ": "th",
        "\u2010": "-",
    }
)

# English words that say nothing of a subject. In any language, a common word counts for little.
_FILLER = frozenset(
    """
    a an the this that these those some any each every all both either neither such other another
    i me my we us our you your he him his she her it its they them their there here one
    what which who whom whose when where why how whether
    am is are was were be been being do does did doing done have has had having get gets got
    can could may might must shall should will would not no nor
    and or but if then than so as because while although though also too very just only
    more most much many of to in on at by for from with about into onto over under between
    through during before after above below up down out off upon within without
    please tell know want need like anyone anything something s t don m etc
    """.split()  # noqa: SIM905
)
_FILLER_WEIGHT = 0.05
LEAST_SUBJECT_WEIGHT = 0.3  # that of one character of an unspaced script; a pair says more


def prepared(text: str) -> str:
    """Without case or accents, and with only ASCII between words. `ERR-42` gains `err42`."""
    if not text.isascii():
        text = _BEYOND_ASCII.sub(lambda found: _folded(found[0]), text)
    text = text.lower()
    seconds = _HALF_AFTER_JOINT.findall(text)
    if not seconds:
        return text
    firsts = " ".join(_HALF_BEFORE_JOINT.findall(text[::-1]))[::-1].split(" ")
    return " ".join([text, *map(add, firsts, seconds)])


def words_of(text: str) -> list[str]:
    if text.isascii() and text.isalnum():
        return [text.lower()]
    return _WORD.findall(prepared(text))


@lru_cache(maxsize=512)  # most are one accented letter or a quotation mark
def _folded(text: str) -> str:
    text = _IGNORED.sub("", unicodedata.normalize("NFKD", text)).casefold()
    text = unicodedata.normalize("NFC", text).translate(_PLAIN_LETTERS)
    return re.sub(_UNSPACED_RUN, _characters_and_pairs, re.sub(_NOT_OF_A_WORD, " ", text))


def _characters_and_pairs(found: re.Match[str]) -> str:
    run = found[0]
    return " ".join(["", *run, *map(add, run, run[1:]), ""])


def weigh_query(query: str) -> dict[str, float]:
    """Each term's weight. Filler has next to none, unless the query has nothing else."""
    counts = Counter(words_of(query))
    # As in "IT policy" and "US sales", unless all is in capitals.
    names = set() if query.isupper() else set(map(str.lower, re.findall(r"\b[A-Z]{2,}\b", query)))
    filler = (counts.keys() & _FILLER) - names
    if len(filler) == len(counts):
        filler.clear()
    weights: dict[str, float] = {}
    for word, term in terms_of(counts).items():
        weight = _FILLER_WEIGHT if word in filler else counts[word]
        if len(word) == 1 and not word.isascii() and re.match(_UNSPACED_RUN, word):
            weight *= LEAST_SUBJECT_WEIGHT
        weights[term] = weights.get(term, 0) + weight
    return weights
