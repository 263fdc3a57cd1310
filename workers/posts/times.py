"""Times, as networks and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
TWEET_TIME = re.compile(rf"\w{{3}} ({'|'.join(MONTHS)}) (\d\d) ([\d:]{{8}}) ([+-]\d{{4}}) (\d{{4}})")
NUMBER = re.compile(r"\d+(?:\.\d+)?")
CLOCK = re.compile(
    r"(?:[ T]|at )(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)?\s?([AP]M)?\s?(?:Z|UTC|GMT)?\s?([+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
DATE_WORD = re.compile(r"\d+|(?<![\da-z])(?!mon|tue|wed|thu|fri|sat|sun)[a-z]+")
MONTH_NAMED = [
    order.replace("%b", month) for order in ("%d %b %Y", "%b %d %Y", "%d %b %y") for month in ("%b", "%B")
]
DAY_FIRST, MONTH_FIRST = ["%d %m %Y", "%d %m %y"], ["%m %d %Y", "%m %d %y"]
LONGEST_TIME = 80


def iso_time(value: object) -> datetime | None:
    """In UTC, or None for anything but a time in ISO 8601."""
    if not isinstance(value, str | datetime):
        return None
    try:
        time = datetime.fromisoformat(value) if isinstance(value, str) else value
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        return None


def tweet_time(value: object) -> datetime | None:
    """Such as `Mon Oct 29 22:34:01 +0000 2012`. `strptime` would take longer than the rest of the tweet."""
    if not (isinstance(value, str) and (found := TWEET_TIME.fullmatch(value))):
        return None
    month, day, clock, offset, year = found.groups()
    return iso_time(f"{year}-{MONTHS.index(month) + 1:02}-{day}T{clock}{offset}")


def spelled_time(value: object, day_first: bool | None) -> datetime:
    """In any usual spelling. Raises ValueError rather than guess at a zone or the order of day and month."""
    text = str(value).strip()
    if NUMBER.fullmatch(text) and len(text) != len("20121029"):
        time = _since_1970(float(text))
    else:
        time = iso_time(text) or tweet_time(text) or _written_time(text, day_first)
    if time is None:
        raise ValueError(f"{text!r:.60} is not a time that can be read: write it as 2012-10-29T22:34:01Z")
    return time


def _since_1970(count: float) -> datetime | None:
    """Each unit puts the years 1973 to 5138 in a range of its own. Less is a spreadsheet's count of days."""
    for per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 <= count / per_second < 1e11:
            return EPOCH + timedelta(seconds=count / per_second)
    return None


def _written_time(text: str, day_first: bool | None) -> datetime | None:
    if len(text) > LONGEST_TIME:
        return None
    clock = CLOCK.search(text)
    if not (day := _day(text[: clock.start()] if clock else text, day_first)):
        return None
    hour, minute, second, half, offset = clock.groups("") if clock else ("0", "00", "", "", "")
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    return iso_time(f"{day}T{hours:02}:{minute}{second}{offset}")


@lru_cache(4096)
def _day(text: str, day_first: bool | None) -> date | None:
    orders = {True: DAY_FIRST, False: MONTH_FIRST, None: DAY_FIRST + ([] if "." in text else MONTH_FIRST)}
    words, readings = " ".join(DATE_WORD.findall(text.lower())), set[date]()
    for spelling in ("%Y %m %d", *MONTH_NAMED, *orders[day_first]):
        with suppress(ValueError):
            readings.add(datetime.strptime(words, spelling).date())
    if len(readings) > 1:
        raise ValueError(
            f"'{text}' could have the day or the month first: set posts.day_first to true or false"
        )
    return next(iter(readings), None)
