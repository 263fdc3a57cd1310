"""All standing reviews, and which of them decides a post."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from pydantic_core import from_json, to_json

from model.matching import claims
from model.matching.meaning import Meanings
from model.matching.wording import Wording
from workers.events import Verdict
from workers.reviews.gallery import Entry, Gallery
from workers.reviews.review import Review, words_tag

KEPT = [name for name in Review.model_fields if name not in ("schema_version", "fingerprint")]
PARSED_REMEMBERED = 10_000
MOST_REWORDINGS = 3
"""Of a picture's claims, those that share most words with a caption are compared by meaning."""


class Book:
    """Methods block. One thread may `apply` while another matches."""

    def __init__(self, meanings: Meanings | None = None) -> None:
        self.position = 0
        """The offset of the reviews topic that comes next."""
        self._meanings, self._gallery = meanings, Gallery()
        self._parsed = lru_cache(PARSED_REMEMBERED)(_review)

    def __len__(self) -> int:
        return self._gallery.size

    def __iter__(self) -> Iterator[Review]:
        """The latest first. Like `get`, it leaves out the fingerprint."""
        return map(self._parsed, self._gallery)

    def apply(self, changes: Mapping[str, Review | None]) -> None:
        """By id. None withdraws."""
        self._gallery.put(_entry(review) for review in changes.values() if review)
        for name in [name for name, review in changes.items() if not review]:
            self._gallery.remove(name)

    def get(self, review_id: str) -> Review | None:
        return self._parsed(stored) if (stored := self._gallery.get(review_id)) else None

    def decide(self, verdict: Verdict) -> Verdict:
        position = self.position  # First: a review that comes in meanwhile must count as unread.
        review = self.match(verdict.text, verdict.fingerprints, has_images=bool(verdict.images))
        return verdict.under(review and review.citation, position)

    def match(self, text: str, fingerprints: Sequence[bytes], *, has_images: bool = True) -> Review | None:
        """Between a post's pictures, a review of the claim wins, and then `fake`."""
        if not self._gallery.size:
            return None
        if not has_images:
            return next(map(self._parsed, self._gallery.tagged(words_tag(text))), None)
        found = filter(None, (self._match_picture(text, each) for each in fingerprints))
        return max(found, key=lambda each: (each.scope == "claim", each.label == "fake"), default=None)

    def _match_picture(self, text: str, fingerprint: bytes) -> Review | None:
        """Of equals, that of the closest copy wins, and then the latest."""
        copies = [(alike, self._parsed(stored)) for alike, stored in self._gallery.showing(fingerprint)]
        copies.sort(key=lambda each: (each[0], each[1].reviewed_at), reverse=True)
        of_claims = [review for _, review in copies if review.scope == "claim"]
        of_pictures = (review for _, review in copies if review.scope == "picture")
        return (of_claims and self._match_claim(Wording.of(text), of_claims)) or next(of_pictures, None)

    def _match_claim(self, caption: Wording, reviews: Sequence[Review]) -> Review | None:
        if same := _first(each for each in reviews if each.wording.words == caption.words):
            return same
        possible = [each for each in reviews if not claims.is_ruled_out(each.wording, caption)]
        possible.sort(key=lambda each: len(each.wording.stems ^ caption.stems))
        quoted = _first(each for each in possible if claims.quotes(each.wording, caption))
        if quoted or not (meanings := self._meanings):
            return quoted
        return _first(
            each for each in possible[:MOST_REWORDINGS] if claims.rewords(each.wording, caption, meanings)
        )


def _first(reviews: Iterable[Review]) -> Review | None:
    return next(iter(reviews), None)


def _review(content: bytes) -> Review:
    return Review.model_validate(dict(zip(KEPT, from_json(content), strict=True)))


def _entry(review: Review) -> Entry:
    content = to_json([getattr(review, name) for name in KEPT])
    if review.fingerprint:
        return Entry(review.id, content, [review.fingerprint])
    return Entry(review.id, content, tags=[words_tag(review.text)])
