"""Run a source's expectation suite, and split its rows into kept and quarantined rows."""

import pkgutil
from dataclasses import dataclass
from typing import Any, Literal

import geopandas as gpd
import great_expectations as gx
import numpy as np
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from numpy.typing import NDArray

from urbanlens.arrays import BoolArray
from urbanlens.config import Quality, Source
from urbanlens.geo.crs import format_crs
from urbanlens.sources.readings import Reading
from urbanlens.sources.spec import get_source_spec
from urbanlens.validation.checks import Check, FailureAction
from urbanlens.validation.summary import SourceSummary

_NUMERIC_LABEL_COLUMNS = ["height_m", "levels"]
_LABEL_COLUMNS = [*_NUMERIC_LABEL_COLUMNS, "band"]
_OUTSIDE_REASON = "outside the region"


@dataclass(frozen=True)
class ValidationResult:
    """The result of validating one source.

    Attributes:
        kept: The valid rows, with the reading's kept columns.
        quarantine: One row for each dropped row or label, with `file`, `row`, `building_id` (if
            the source has it), `dropped` (`row` or `label`) and `reason`.
        summary: The counts and failures.
    """

    kept: pd.DataFrame
    quarantine: pd.DataFrame
    summary: SourceSummary


def run_suite(role: str, source: Source, reading: Reading, quality: Quality) -> ValidationResult:
    """Validate a reading with the expectations of its source's spec.

    Args:
        role: The source's role in its region.
        source: The source's settings.
        reading: The result of the source's reader. It is not modified.
        quality: The limit on the share of invalid rows.

    Returns:
        The kept and the quarantined rows. A source that cannot be used raises nothing, and has
        its errors in `summary.failures`.
    """
    build_suite = pkgutil.resolve_name(get_source_spec(role, source).expectations)
    checks: list[Check] = build_suite(source, quality)
    row_checks = [check for check in checks if check.action is not FailureAction.STOP]
    source_checks = [check for check in checks if check.action is FailureAction.STOP]

    rows = reading.rows.copy()
    row_reasons = np.full(len(rows), None)
    label_reasons = np.full(len(rows), None)
    is_kept = np.ones(len(rows), bool)
    is_bad = np.zeros(len(rows), bool)
    for check, is_failing in _find_failing_rows(row_checks, rows):
        is_affected = is_failing & is_kept
        if check.action is FailureAction.DROP_LABEL:
            label_reasons[is_affected] = check.reason
            rows.loc[is_affected, check.label_column] = np.nan
        else:
            row_reasons[is_affected] = check.reason
            is_kept[is_affected] = False
            if check.action is FailureAction.QUARANTINE:
                is_bad |= is_affected

    reason_counts = pd.Series(row_reasons).value_counts().to_dict()
    if reading.outside_count:
        reason_counts[_OUTSIDE_REASON] = reading.outside_count
    failures = _run_source_checks(source_checks, reading, reason_counts)
    row_count = len(rows) + reading.outside_count
    if is_bad.sum() > quality.max_bad_share * row_count:
        bad_rows = rows.loc[is_bad, ["file", "row"]].assign(reason=row_reasons[is_bad])
        failures.append(_format_bad_share_error(reading.name, bad_rows, row_count, quality))

    kept = rows.loc[is_kept, reading.kept_columns]
    kept = kept.sort_values(reading.kept_columns[0], kind="stable", ignore_index=True)
    label_columns = kept.columns.intersection(_LABEL_COLUMNS) if role == "buildings" else []
    summary = SourceSummary(
        file=reading.name,
        crs=format_crs(reading.projection) if reading.projection else None,
        rows=row_count,
        kept=len(kept),
        quarantined=row_count - len(kept),
        repaired=int(rows["repaired"][is_kept].sum()) if "repaired" in rows else 0,
        reasons=reason_counts,
        labelled=int(kept[label_columns].notna().any(axis=1).sum()),
        labels_rejected=pd.Series(label_reasons).value_counts().to_dict(),
        notes={note: count for note, count in reading.notes.items() if count},
        from_osm=reading.from_osm,
        expectations=len(checks),
        failures=failures,
    )
    if "geometry" in kept:
        kept = gpd.GeoDataFrame(kept, crs=reading.projection)
    reasons = np.where(is_kept, label_reasons, row_reasons)
    return ValidationResult(kept, _build_quarantine_table(reading, is_kept, reasons), summary)


def _build_quarantine_table(
    reading: Reading, is_kept: BoolArray, reasons: NDArray[np.object_]
) -> pd.DataFrame:
    """List each row that has a reason. The rows outside the region share one entry."""
    id_columns = reading.rows.columns.intersection(["building_id"])
    table = reading.rows[["file", "row", *id_columns]].assign(
        dropped=pd.Categorical.from_codes(np.where(is_kept, 1, 0), ["row", "label"]),
        reason=pd.Categorical(reasons),
    )
    table = table.dropna(subset="reason")
    if not reading.outside_count:
        return table
    outside_entry = {
        "file": reading.name,
        "row": f"{reading.outside_count} others",
        "reason": _OUTSIDE_REASON,
        "dropped": "row",
    }
    return pd.concat([table.astype(object), pd.DataFrame([outside_entry])])


def _find_failing_rows(checks: list[Check], rows: pd.DataFrame) -> list[tuple[Check, BoolArray]]:
    """Return each failed check with the mask of its failing rows.

    Rows with equal values in the tested columns are validated once, which reduces two million
    certificates to about a dozen.
    """
    if rows.empty or not checks:
        return []
    tested = rows[list({check.column for check in checks})]
    group_ids = tested.groupby(list(tested.columns), dropna=False, sort=False).ngroup().to_numpy()
    _, first_indices = np.unique(group_ids, return_index=True)
    unique_rows = tested.iloc[first_indices].reset_index(drop=True)
    return [
        (check, np.isin(group_ids, result["unexpected_index_list"]))
        for check, result in _run_expectations(checks, unique_rows, "COMPLETE")
    ]


def _run_source_checks(
    checks: list[Check], reading: Reading, reason_counts: dict[str, int]
) -> list[str]:
    """Return the error message of each failed `STOP` check.

    These checks may also test `known_height_m` and `known_levels`, which have the positive values.
    """
    rows = reading.rows
    column_checks = [check for check in checks if check.column not in reading.totals]
    total_checks = [check for check in checks if check.column in reading.totals]
    positive_labels = {
        f"known_{column}": rows[column].where(rows[column] > 0)
        for column in _NUMERIC_LABEL_COLUMNS
        if column in rows
    }
    tested = rows[rows.columns.intersection([check.column for check in column_checks])]
    failed = _run_expectations(column_checks, tested.assign(**positive_labels), "BASIC")
    failed += _run_expectations(total_checks, pd.DataFrame([reading.totals], dtype=float), "BASIC")

    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in reason_counts.items())
    messages = []
    for check, result in failed:
        observed = result.get("observed_value", result.get("unexpected_percent"))
        # The statistic of an empty column is NaN. A separate check reports the empty column.
        if pd.notna(observed):
            message = check.reason.format(observed=observed, reasons=reasons or "it has no rows")
            messages.append(f"{reading.name}: {message}")
    return messages


def _run_expectations(
    checks: list[Check], table: pd.DataFrame, result_format: Literal["BASIC", "COMPLETE"]
) -> list[tuple[Check, dict[str, Any]]]:
    """Return each failed check with its Great Expectations result, in the order of `checks`."""
    if not checks or table.empty:
        return []
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("source").add_dataframe_asset("rows")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
    expectations = [
        check.expectation.copy(update={"meta": {"check": index}})
        for index, check in enumerate(checks)
    ]
    suite = gx.ExpectationSuite("source", expectations=expectations)

    failed_results = {}
    for result in batch.validate(suite, result_format=result_format).results:
        if not result.success:
            assert result.expectation_config is not None
            if not result.result:
                raise RuntimeError(f"An expectation could not be run: {result.exception_info}")
            failed_results[result.expectation_config.meta["check"]] = result.result
    return [(checks[index], failed_results[index]) for index in sorted(failed_results)]


def _format_bad_share_error(
    name: str, bad_rows: pd.DataFrame, row_count: int, quality: Quality
) -> str:
    causes = []
    for reason, group in bad_rows.groupby("reason"):
        first_file = group["file"].iloc[0]
        cause = f"{reason}: {len(group):,}, first in row {group['row'].iloc[0]}"
        causes.append(cause if first_file == name else f"{cause} of {first_file}")
    return (
        f"{name}: {len(bad_rows):,} of its {row_count:,} rows ({len(bad_rows) / row_count:.0%}) "
        f"would be quarantined ({'; '.join(causes)}). The limit is {quality.max_bad_share:.0%}. "
        "Correct the file or its settings, or raise max_bad_share under [quality]."
    )
