"""Read, validate and store one region's sources."""

import time
from datetime import timedelta

from urbanlens import months
from urbanlens.context import record_step
from urbanlens.datasets.ingestion import ValidatedSource, check_sources_colocated, validate_sources
from urbanlens.errors import InputError
from urbanlens.workspace.records import BuildingsRecord, RegionSnapshot, SourceFirstSeen
from urbanlens.workspace.store import compute_key

VERSION = 4


def ingest_region(workspace: str, run_id: str, region: str) -> RegionSnapshot:
    """Validate a region's sources, and store its buildings and zones with labels and folds.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        region: The name of the region.

    Returns:
        The region, with the key of its stored tables.

    Raises:
        InputError: A source failed validation.
    """
    with record_step(workspace, run_id, "ingest", region) as step:
        sources = {}
        for role, source in validate_sources(step.workspace, step.plan.config, region):
            # Stored even if it fails, so that the report can show why, row by row.
            source.store()
            file_age = timedelta(seconds=max(time.time() - source.modified_at, 0))
            first_seen = SourceFirstSeen(
                since=months.get_reference_date(step.plan.month) - file_age
            )
            step.workspace.store_record("dates", source.record.fingerprint[:16], first_seen)
            sources[role] = source
            step.record.made[role] = source.key
            if source.record.summary.failures:
                raise InputError(source.record.summary.failures[0])
        keys = dict(step.record.made)
        # The key depends on the run's month only through the last month with a certificate.
        lodged_months = [
            month
            for source in sources.values()
            for month in source.record.months
            if month <= step.plan.month
        ]
        key = compute_key(VERSION, region, keys, lodged_months[-1:])
        is_reused = step.workspace.is_intact("buildings", key)
        if not is_reused:
            from urbanlens.datasets.subjects import store_subjects

            store_subjects(step, region, key, sources, check_sources_colocated(sources))
        summary = _format_counts(sources, step.workspace.read_buildings(key))
        step.finish(f"{summary}, unchanged" if is_reused else summary, **keys)
        return RegionSnapshot(region=region, buildings=key)


def _format_counts(sources: dict[str, ValidatedSource], record: BuildingsRecord) -> str:
    counts = []
    for role in "buildings", "streets", "certificates", "zones":
        if role in sources:
            summary = sources[role].record.summary
            suffix = f" ({summary.quarantined:,} quarantined)" if summary.quarantined else ""
            counts.append(f"{summary.kept:,} {role}{suffix}")
    if record.with_band:
        counts.append(f"{record.with_band:,} buildings with a band")
    if record.locations:
        counts.append(f"{record.locations:,} locations")
    return ", ".join(counts)
