"""A check, which pairs an expectation with the action to take when it fails."""

from dataclasses import dataclass
from enum import Enum, auto

import great_expectations.expectations as gxe
from great_expectations.expectations.expectation import Expectation


class FailureAction(Enum):
    """The consequence of a failed expectation."""

    QUARANTINE = auto()
    """Quarantine the row, and count it towards `max_bad_share`."""
    EXCLUDE = auto()
    """Quarantine a row that is valid but not needed, without counting it."""
    DROP_LABEL = auto()
    """Keep the row, and clear its label."""
    STOP = auto()
    """Reject the entire source."""


@dataclass(frozen=True)
class Check:
    """An expectation with the consequence of its failure.

    Attributes:
        expectation: An expectation on one column of `Reading.rows`, or one of `Reading.totals`.
        action: The consequence of a failure.
        reason: The reason that is recorded for a failing row. For `STOP`, a format string that
            states the problem and the remedy, in which `{observed}` is the observed value and
            `{reasons}` lists why rows were quarantined.
        label_column: For `DROP_LABEL`, the column to clear.
    """

    expectation: Expectation
    action: FailureAction
    reason: str
    label_column: str = ""

    @property
    def column(self) -> str:
        """The name of the column or total that the expectation tests."""
        return str(self.expectation.dict()["column"])


def quarantine_if(flag: str, reason: str) -> Check:
    """Build a check that quarantines, with `reason`, the rows whose column `flag` is true."""
    return Check(expect_false(flag), FailureAction.QUARANTINE, reason)


def exclude_if(flag: str, reason: str) -> Check:
    """Build a check like `quarantine_if`, whose rows do not count towards `max_bad_share`."""
    return Check(expect_false(flag), FailureAction.EXCLUDE, reason)


def require_total(
    total: str, reason: str, min_value: float | None = None, max_value: float | None = None
) -> Check:
    """Build a check that rejects a source unless one of its totals is within bounds.

    Args:
        total: A key of `Reading.totals`. A value of NaN passes.
        reason: The error message, as described for `Check.reason`.
        min_value: The inclusive lower bound, if any.
        max_value: The inclusive upper bound, if any.
    """
    expectation = gxe.ExpectColumnMaxToBeBetween(
        column=total, min_value=min_value, max_value=max_value
    )
    return Check(expectation, FailureAction.STOP, reason)


def expect_min(column: str, limit: float) -> Expectation:
    """Expect every value of `column` to be at least `limit`."""
    return gxe.ExpectColumnValuesToBeBetween(column=column, min_value=limit)


def expect_max(column: str, limit: float, mostly: float = 1) -> Expectation:
    """Expect at least the share `mostly` of the values of `column` to be at most `limit`."""
    return gxe.ExpectColumnValuesToBeBetween(column=column, max_value=limit, mostly=mostly)


def expect_false(column: str, mostly: float = 1) -> Expectation:
    """Expect at least the share `mostly` of the values of `column` to be false."""
    return gxe.ExpectColumnValuesToBeInSet(column=column, value_set=[False], mostly=mostly)


def quote_heading(heading: str) -> str:
    """Quote a user's column heading, and escape its braces for use in `Check.reason`."""
    return repr(heading).replace("{", "{{").replace("}", "}}")
