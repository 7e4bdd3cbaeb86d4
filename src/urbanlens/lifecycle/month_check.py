"""Validate the month of a run."""

from urbanlens import months
from urbanlens.errors import InputError
from urbanlens.workspace import releases
from urbanlens.workspace.records import Release
from urbanlens.workspace.releases import check_not_pruned
from urbanlens.workspace.store import Workspace


def check_month(workspace: Workspace, month: str, allow_future: bool) -> Release | None:
    """Validate a month against the calendar and the release in service.

    Args:
        workspace: The open workspace.
        month: The month, as YYYY-MM.
        allow_future: Whether a month after the current one is permitted.

    Returns:
        The stored release to replay if `month` is before that of the release in service; otherwise
        None.

    Raises:
        InputError: The month is in the future and not confirmed, or is earlier and not stored.
    """
    months.check_not_future(month, allow_future)
    served = releases.load_current(workspace)
    if served is None or month >= served.month:
        return None
    if replay := releases.find_release_of_month(workspace, month):
        check_not_pruned(workspace, replay)
        return replay
    remedy = "Use a later month, or another workspace."
    lineage = releases.iterate_lineage(workspace)
    earlier = next((release for release in lineage if release.month < month), None)
    if earlier:
        remedy += (
            f" If {served.month} was a mistake, run `urbanlens rollback --to {earlier.id}` and "
            "`urbanlens resume` first."
        )
    raise InputError(
        f"The month {month} is before that of the release {served.id}, and has no stored "
        f"snapshot. It cannot be rebuilt from the current source files. {remedy}"
    )
