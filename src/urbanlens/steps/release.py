"""Stage a release, smoke-test it, compare it with its parent, and commit it."""

from urbanlens.context import StepContext, record_step
from urbanlens.lifecycle.dependencies import verify_release
from urbanlens.lifecycle.deployment import commit_release
from urbanlens.lifecycle.drift import measure_drift
from urbanlens.lifecycle.output_changes import find_output_changes
from urbanlens.lifecycle.stops import stop_run
from urbanlens.workspace.journal import JournalEntry, read_pointer
from urbanlens.workspace.records import Release, SourceDate, SourceFirstSeen, SourceRecord, Target
from urbanlens.workspace.runs import Change, RunRecord
from urbanlens.workspace.store import Workspace, compute_key


def create_release(workspace: str, run_id: str, target_keys: list[str]) -> str:
    """Put a release of the given targets in service, unless it is unchanged or the pointer is held.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        target_keys: The keys of the targets that the predict steps stored.

    Returns:
        The id of the release in service; empty if there is none.

    Raises:
        InputError: A change of the estimates exceeds its limit and has not been accepted.
        UrbanlensError: The smoke test or the rollout failed, or another run has moved the pointer.
    """
    with record_step(workspace, run_id, "release") as step:
        targets = [step.workspace.read_record("targets", key, Target) for key in target_keys]
        parent = step.parent
        if not targets:
            step.finish("nothing to release")
            return parent.id if parent else ""
        staged = _build_release(step, targets)
        if parent and _has_same_content(parent, staged):
            verify_release(step.workspace, parent)
            step.finish(f"{parent.id} stays in service: nothing has changed", release=parent.id)
            return parent.id
        pointer = read_pointer(step.workspace)
        if pointer.held and pointer.release:
            step.finish(
                f"HELD: {pointer.release} stays in service", release=pointer.release, held=""
            )
            return pointer.release
        staged.drift = [drift for target in targets for drift in measure_drift(step, target)]
        step.workspace.store_record("releases", staged.id, staged)
        verify_release(step.workspace, staged)
        served = {target.predictions for target in parent.targets.values()} if parent else set()
        if {target.predictions for target in targets} - served:
            from urbanlens.serving.smoke import run_smoke_test

            run_smoke_test(step.workspace, staged)
        entry, accepted = _create_entry(step, staged)
        changes = [
            change
            for change in find_output_changes(step, staged)
            if not _is_explained(change, accepted)
        ]
        if changes:
            stop_run(step, changes, staged.id)
        commit_release(step.workspace, step.plan.config.cluster, staged, entry)
        drifted = dict.fromkeys(
            f"{drift.of} in {drift.region}" for drift in staged.drift if drift.drifted
        )
        summary = f"{staged.id} is in service"
        if drifted:
            summary += f"; DRIFT of {', '.join(drifted)}"
        step.finish(summary, release=staged.id)
        return staged.id


def _has_same_content(parent: Release, staged: Release) -> bool:
    return (
        parent.month == staged.month
        and parent.targets == staged.targets
        and parent.data == staged.data
    )


def _create_entry(step: StepContext, staged: Release) -> tuple[JournalEntry, list[Change]]:
    """Return the journal entry for a release, and the changes of input that were accepted."""
    if stopped_id := step.run.get_outputs("check", "accepted").get(""):
        stopped_run = RunRecord(step.workspace, stopped_id)
        stop = stopped_run.stop
        acceptance = stopped_run.acceptance
        if stop and acceptance:
            reason = acceptance.reason
            entry = JournalEntry(action="accept", release=staged.id, run=stopped_id, reason=reason)
            return entry, stop.changes
    return JournalEntry(action="release", release=staged.id, run=step.run.id), []


def _is_explained(change: Change, accepted: list[Change]) -> bool:
    """Return whether an accepted input change in the same region explains an output change."""
    return any(
        cause.region == change.region and cause.target in (None, change.target)
        for cause in accepted
    )


def _list_sources(workspace: Workspace, release: Release) -> dict[tuple[str, str], SourceRecord]:
    """Return the sources by region and role. Live targets take precedence over stale ones."""
    regions: dict[str, str] = {}
    for target in release.targets.values():
        for region in target.snapshot.regions:
            if region.region not in regions or not target.regions[region.region].stale_since:
                regions[region.region] = region.buildings
    return {
        (region, role): workspace.read_source(source)
        for region, key in regions.items()
        for role, source in workspace.read_buildings(key).sources.items()
    }


def _build_release(step: StepContext, targets: list[Target]) -> Release:
    """Build a release with the dates of its sources. Its id is a hash of that content."""
    plan = step.plan
    workspace = step.workspace
    staged = Release(
        id="",
        parent=plan.parent,
        month=plan.month,
        targets={target.name: target for target in targets},
    )
    settings = {region: plan.config.get_sources(region) for region in plan.config.regions}
    staged.data = [
        SourceDate(
            region=region,
            source=role,
            since=workspace.read_record("dates", source.fingerprint[:16], SourceFirstSeen).since,
            max_age_days=settings[region][role].max_age,
        )
        for (region, role), source in _list_sources(workspace, staged).items()
        if role in settings.get(region, ())
        and workspace.is_intact("dates", source.fingerprint[:16])
    ]
    staged.id = f"{plan.month}-{compute_key(staged)[:8]}"
    return staged
