"""The `batching` section of the settings."""

from pydantic import Field

from model.schema import Section


class BatchSettings(Section):
    latency_s: float = Field(1, gt=0)
    """The time that one batch may take. Under load, batches grow from 8 posts until they reach it."""
    max_size: int = Field(128, ge=1)
    """The most posts in a batch."""
    max_in_hand: int = Field(1024, ge=1)
    """The most events that a detector has read and not yet committed."""
    max_in_hand_mb: int = Field(64, ge=1)
    """It also stops reading when those events are this large in all."""
    max_failures: int = Field(8, ge=0)
    """The posts in 1,000 that may fail in the model and be dead-lettered. One more stops the service."""
