"""What the words of a caption give away: that it is a retweet, that it denies, and whom it names."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import filterfalse
from typing import Self

from model.preprocess import clean_text

HAN = "\u3040-\u30ff\u3400-\u9fff"
HANDLE = re.compile(
    r"(?:\b(?:rt|mt|via|cc)\b:? *|(?://|转发|回复) ?)?@[\w.-]+[:\uff1a]?|^(?:rt|fwd?)\b:?", re.I
)
CUT_WORD = re.compile(rf"(?<= )[^\s{HAN}]*\.\.\.$")
"""A retweet that is too long ends in the middle of a word or a link."""
HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
WORD = re.compile(rf"[{HAN}]|\d+(?:[.,]\d+)*|[^\W\d_{HAN}]+(?:'t\b)?")
TAG = re.compile(r"#\w+")
TELLING = re.compile(rf"[{HAN}]|\w{{4,}}")
STEM = 5
LONGEST = 2000

# In English, Spanish, Portuguese, French, German, Italian, Russian, Arabic and Chinese, without accents.
DEBUNKS = re.compile(
    r"\b(?:fake\w*|false\w*|hoax\w*|photo ?shop\w*|(?:shop+|doctor|edit|stag|alter|past|recycl)ed|debunk\w*"
    r"|mis(?:lead|caption|inform|label|attribut)\w*|disinfo\w*|fact ?check\w*|snopes|ai|cgi|untrue|bogus|myth"
    r"|baseless|rumou?r\w*|den(?:y|ies|ied)|satir\w*|made up|l(?:ie|ies|ying)|nonsense|scam|alleged\w*"
    r"|claims?|supposed\w*|actually|correction|unrelated|out of context|stop (?:shar|post|spread)\w*"
    r"|composite|(?:old|stock) (?:photo|pic|image)\w*|(?:is|it's|was|dates) from|manipul\w*|fabricat\w*"
    r"|fals[oa]s?|bulos?|monta[jg]e[ms]?|mentira|de?sm[ie]+nt\w*|dement\w*|engan\w*|boato|ia"
    r"|sup[ou]e?st\w*"
    r"|fau(?:x|sse)s?|intox|infox|canular|truqu\w*|tromp\w*|pretendu\w*|rumeur\w*|bufala|fotomonta\w*"
    r"|falsch\w*|gefalscht\w*|angeblich\w*|irrefuhr\w*|faktencheck|erfunden\w*|geruch\w*|ki"
    r"|феик\w*|фотошоп\w*|ложь|подделк\w*|مزيف\w*|مفبرك\w*|شايع\w*)\b"
    r"|谣|假|不实|伪造|合成|澄清|所谓|p图|旧图|否认|骗"
)
NEGATES = re.compile(
    r"\b(?:not?|nope|never|none|nobody|nothing|n(?:either|or)|cannot|\w+n't|(?:is|was|are|does|did)nt"
    r"|nunca|ningun\w*|nadie|nao|nenhum\w*|ninguem|ne|pas|non|jamais|aucun\w*"
    r"|nicht\w*|kein\w*|nein|nie(?:mand)?|не|нет|ليس\w*)\b|\bn'|[不没]|并非"
)
AMAZES = re.compile(
    r"\b(?:(?:ca|wo|could)n'?t|cannot) (?:even )?believe|\bno (?:way|words|joke)\b|\boh no\b|不敢相信"
)


@dataclass(frozen=True, slots=True)
class Wording:
    text: str
    """Without links, handles and the marks of a retweet."""
    words: tuple[str, ...]
    """In lower case, without accents. Each Chinese character is one."""
    stems: frozenset[str]
    names: frozenset[str]
    """The stems of its numbers, and of its words with a capital in mid-sentence."""
    tags: frozenset[str]
    """Those of its hashtags."""
    debunks: frozenset[str]
    negations: int
    negated: frozenset[str]
    """The stems of what comes just after a negation."""

    @classmethod
    def of(cls, caption: str) -> Self:
        tagged = unicodedata.normalize("NFKC", clean_text(caption[:LONGEST]))
        tagged = CUT_WORD.sub(_unless_it_denies, HANDLE.sub(" ", tagged))
        text = " ".join(HUMP.sub(" ", tagged).replace("#", " ").split())
        plain = AMAZES.sub("", _plain(text))
        negations = list(NEGATES.finditer(plain))
        return cls(
            text,
            words := tuple(WORD.findall(_plain(text))),
            frozenset(word[:STEM] for word in words),
            _stems(word[0] for word in WORD.finditer(text) if _is_name(word)),
            _stems(HUMP.sub(" ", tag) for tag in TAG.findall(tagged)),
            frozenset(each[:4] for each in DEBUNKS.findall(plain)),
            len(negations),
            _stems(found[0] for each in negations if (found := TELLING.search(plain, each.end()))),
        )


def _unless_it_denies(word: re.Match[str]) -> str:
    return word[0] if any(each.search(_plain(word[0])) for each in (DEBUNKS, NEGATES)) else ""


def _is_name(word: re.Match[str]) -> bool:
    before = word.string[max(word.start() - 2, 0) : word.start()].strip()
    return word[0][0].isdigit() or (word[0].istitle() and len(word[0]) > 1 and before[-1:] not in ".!?:")


def _stems(phrases: Iterable[str]) -> frozenset[str]:
    return frozenset(word[:STEM] for word in WORD.findall(_plain(" ".join(phrases))))


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFD", text.casefold())
    return letters if letters.isascii() else "".join(filterfalse(unicodedata.combining, letters))
