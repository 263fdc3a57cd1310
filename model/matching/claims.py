"""Whether a caption makes the claim that was reviewed. In doubt it does not: the model then answers."""

from difflib import SequenceMatcher

from model.matching.meaning import Meanings
from model.matching.wording import Wording

MOST_ADDED = 8
"""Words that a retweet may add to the whole claim."""
LEAST_QUOTED = 6
"""Words that it must keep, if it keeps under half."""
LEAST_CLOSENESS = 1.5


def is_ruled_out(claim: Wording, caption: Wording) -> bool:
    """One denies what the other says, or puts another name or number in it."""
    drops_a_negation = caption.negations < claim.negations and not claim.negated.isdisjoint(caption.stems)
    return bool(
        not (claim.words and caption.words)
        or caption.debunks - claim.debunks
        or (claim.debunks and not caption.debunks)
        or caption.negations > claim.negations
        or drops_a_negation
        or (claim.names - caption.stems and caption.names - claim.stems)
    )


def quotes(claim: Wording, caption: Wording) -> bool:
    """A part of it, or all of it with a short reaction."""
    added, kept = caption.stems - claim.stems, len(caption.stems & claim.stems)
    if not added:
        return kept >= min(len(claim.stems) / 2, LEAST_QUOTED)
    is_whole = kept == len(claim.stems)
    return (
        is_whole
        and len(added) <= min(MOST_ADDED, kept + 1)
        and added.isdisjoint(caption.names - caption.tags)
    )


def rewords(claim: Wording, caption: Wording, meanings: Meanings) -> bool:
    if "?" in caption.text and "?" not in claim.text:
        return False
    whole, by_word = meanings.closeness(claim.text, caption.text)
    # A copy with one fact swapped is close in meaning too, so the more words agree, the closer it must be.
    copied = SequenceMatcher(None, claim.words, caption.words, autojunk=False).ratio()
    return whole + 1.5 * by_word - copied >= LEAST_CLOSENESS
