"""From free text to terms, in any script. Stored vocabularies depend on these rules, so they must not change."""

import re
import unicodedata

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai to Hangul
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # accents and vowel signs, which \w lacks
_SYMBOLS = "$£¥€₹%!?\u2600-\u27bf\U0001f300-\U0001faff"
_PIECE = re.compile(rf"([{_UNSPACED}]+)|(\d+)|((?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+|[{_SYMBOLS}])")


def terms(text: str) -> list[str]:
    """Words, numbers and symbols. A script without spaces gives its characters and their pairs.

    A number of three digits or more also gives its length, since phone numbers or prices seldom repeat.
    """
    found: list[str] = []
    for run, digits, word in _PIECE.findall(unicodedata.normalize("NFKC", text).casefold()):
        if run:
            found += [*run, *map(str.__add__, run, run[1:])]
        else:
            found += [digits, "#" * min(len(digits), 12)] if len(digits) > 2 else [word or digits]
    return found


def letter_triples(text: str) -> list[str]:
    """Terms for single words, such as names or addresses."""
    padded = f" {unicodedata.normalize('NFKC', text).casefold().strip()} "
    return [padded[start : start + 3] for start in range(len(padded) - 2)]


def phrase_length(text: str) -> float:
    """About how many words a text has."""
    return len(text.split()) + sum(len(run) - 1 for run in re.findall(f"[{_UNSPACED}]+", text)) / 2
