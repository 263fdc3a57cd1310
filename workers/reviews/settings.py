"""The `reviews` section of the settings."""

from pydantic import Field

from model.errors import HoaxwatchError
from model.matching.meaning import DEFAULT, Meanings
from model.schema import Section


class ReviewSettings(Section):
    enabled: bool = True
    """False leaves every verdict to the model, and fetches only the image that it scores."""
    claim_encoder: str | None = Field(DEFAULT.name, min_length=1)
    """The sentence encoder that knows a reworded claim, by name or folder. Null matches only retweets."""
    recent_hours: float = Field(24, gt=0, le=87_600)
    """How far back a new or withdrawn review revises verdicts."""
    recent_posts: int = Field(200_000, ge=1)
    """The most posts that it reaches back over."""

    def meanings(self) -> Meanings | None:
        try:
            return Meanings(self.claim_encoder) if self.claim_encoder else None
        except HoaxwatchError as error:
            raise HoaxwatchError(f"{error}. Set reviews.claim_encoder to a folder, or to null") from error
