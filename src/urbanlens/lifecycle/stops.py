"""End a run whose changes need an operator's `accept`."""

from typing import NoReturn

from urbanlens.context import StepContext
from urbanlens.errors import InputError
from urbanlens.workspace.runs import Change

_MAX_LISTED_CHANGES = 10


def stop_run(step: StepContext, changes: list[Change], staged_release: str = "") -> NoReturn:
    """Mark the run as stopped, and abort the step.

    Args:
        step: The context of the current step.
        changes: The changes that exceed their limits. The message lists the first ten.
        staged_release: The id of the release that `accept` would commit; empty before training.

    Raises:
        InputError: Always.
    """
    step.record.made["stopped"] = staged_release
    messages = [change.message for change in changes[:_MAX_LISTED_CHANGES]]
    if len(changes) > len(messages):
        messages.append(f"There are {len(changes) - len(messages):,} more such changes.")
    raise InputError(
        f"{' '.join(messages)} The release is stopped. If the change is real, let it through: "
        f'urbanlens accept {step.run.id} --reason "..."'
    )
