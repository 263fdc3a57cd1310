"""Times, as networks write them."""

import re
from datetime import UTC, datetime

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
TWEET_TIME = re.compile(rf"\w{{3}} ({'|'.join(MONTHS)}) (\d\d) ([\d:]{{8}}) ([+-]\d{{4}}) (\d{{4}})")


def iso_time(value: object) -> datetime | None:
    """In UTC, or None for anything but a time in ISO 8601."""
    if not isinstance(value, str | datetime):
        return None
    try:
        time = datetime.fromisoformat(value) if isinstance(value, str) else value
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def tweet_time(value: object) -> datetime | None:
    """Such as `Mon Oct 29 22:34:01 +0000 2012`. `strptime` would take longer than the rest of the tweet."""
    if not (isinstance(value, str) and (found := TWEET_TIME.fullmatch(value))):
        return None
    month, day, clock, offset, year = found.groups()
    return iso_time(f"{year}-{MONTHS.index(month) + 1:02}-{day}T{clock}{offset}")
