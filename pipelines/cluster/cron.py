"""Convert cron expressions to KFP's format, whose first field is the second."""

import re
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

from cronsim import CronSim, CronSimError

from urbanlens.errors import InputError

_MACROS = {"@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0", "@yearly": "0 0 1 1 *"}
_MIN_INTERVAL = timedelta(hours=23)


def convert_cron(expression: str) -> tuple[str, list[datetime]]:
    """Convert a cron expression to the six fields that KFP reads.

    Given five fields, KFP would shift each to the next smaller unit, and run a monthly job daily.

    Args:
        expression: Five fields, six fields, or a macro such as `@monthly`.

    Returns:
        The six-field expression, and its next three times in UTC.

    Raises:
        InputError: If KFP cannot run the expression, or it would run more than once a day.
    """
    fields = _MACROS.get(expression.strip().lower(), expression).replace("?", "*").split()
    if len(fields) == 6 and fields[3:] == ["*", "*", "*"]:
        raise InputError(f"{expression!r} would run daily. If you mean that, write five fields.")
    if len(fields) == 5:
        fields = ["0", *fields]
    message = f"{expression!r} is not a cron expression that Kubeflow can run"
    if len(fields) != 6 or _has_unsupported_syntax(day=fields[3], weekday=fields[5]):
        raise InputError(
            f'{message}. Write one such as "0 3 1 * *": minute, hour, day, month, weekday.'
        )
    converted = " ".join(fields)
    try:
        times = list(islice(CronSim(converted, datetime.now(UTC)), 4))
    except CronSimError as error:
        raise InputError(f"{message}: {error}.") from error
    if any(later - earlier < _MIN_INTERVAL for earlier, later in pairwise(times)):
        raise InputError(f"{expression!r} would run more than once a day, first at {times[0]:%c}.")
    return converted, times[:3]


def _has_unsupported_syntax(day: str, weekday: str) -> bool:
    """KFP supports none of L, W and #, and does not accept 7 for Sunday."""
    return bool(re.search(r"[Ll#Ww]", day) or re.search(r"[Ll#7]", weekday))
