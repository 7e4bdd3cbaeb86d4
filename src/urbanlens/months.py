"""Parse and validate months. The format is `YYYY-MM`, so months sort as strings."""

import re
from datetime import UTC, date, datetime, timedelta

from urbanlens.errors import InputError

_MAX_YEARS_AHEAD = 2  # Releasing a mistyped year, such as 2072, would block all earlier months.
_MAX_UTC_OFFSET = timedelta(hours=14)


def parse_month(text: str | None) -> str:
    """Normalise a month to `YYYY-MM`.

    Args:
        text: A year and a month, separated by `-`, `/` or `.`. If it is None or empty, the
            current month in UTC is used.

    Returns:
        The month as `YYYY-MM`.

    Raises:
        InputError: `text` is not a month, or its year is over two years ahead.
    """
    now = datetime.now(UTC)
    if not text:
        return f"{now:%Y-%m}"
    match = re.fullmatch(r"([12][0-9]{3})[-/.](0?[1-9]|1[0-2])", text.strip())
    if not match:
        raise InputError(f"{text!r} is not a month. Write it as YYYY-MM, such as {now:%Y-%m}.")
    year, month = map(int, match.groups())
    if year > now.year + _MAX_YEARS_AHEAD:
        raise InputError(f"The month {text} is years from now. Check it: today is {now:%Y-%m-%d}.")
    return f"{year}-{month:02}"


def check_not_future(month: str, allow_future: bool) -> None:
    """Check that a month has begun in at least one time zone.

    Args:
        month: The month as `YYYY-MM`.
        allow_future: Whether to accept any month.

    Raises:
        InputError: `month` is in the future and `allow_future` is False.
    """
    now = datetime.now(UTC)
    if get_month_start(month) > now + _MAX_UTC_OFFSET and not allow_future:
        raise InputError(
            f"The month {month} is in the future: today is {now:%Y-%m-%d}. Its release would bar "
            "the months before it. Correct --month, or confirm it with --allow-future."
        )


def get_month_start(month: str) -> datetime:
    """Return midnight UTC on the first day of `month`."""
    return datetime.strptime(month, "%Y-%m").replace(tzinfo=UTC)


def get_reference_date(month: str) -> date:
    """Return today's date in UTC, or the first day of `month` if that is later."""
    return max(datetime.now(UTC), get_month_start(month)).date()


def get_scheduled_month(schedule_time: str) -> str:
    """Return the month of KFP's schedule time, or an empty string for an unscheduled run."""
    return schedule_time[:7] if re.match(r"2\d{3}-\d\d-\d\d", schedule_time) else ""
