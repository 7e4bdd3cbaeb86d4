"""Compare a release's live predictions with its stored ones, through the live routes' code."""

import math

from urbanlens.errors import UnavailableError, UrbanlensError
from urbanlens.feature_repo.publishing import publish_views
from urbanlens.features.views import list_live_views
from urbanlens.modeling.spec import get_model_spec
from urbanlens.serving.live import LiveContext, Row
from urbanlens.serving.release_watcher import LoadedRelease


def check_live_predictions(loaded: LoadedRelease, samples: dict[str, list[Row]]) -> None:
    """Check that live predictions equal the stored ones, republishing the views once if not.

    Args:
        loaded: The release.
        samples: By model name, a sample of its stored rows.

    Raises:
        UrbanlensError: If a prediction still differs after the views have been republished.
    """
    workspace = loaded.workspace
    release = loaded.release
    if _find_difference(loaded, samples):
        publish_views(workspace, list_live_views(workspace, release), force=True)
        if difference := _find_difference(loaded, samples):
            raise UrbanlensError(f"Release {release.id} was not put in service: {difference}")


def _find_difference(loaded: LoadedRelease, samples: dict[str, list[Row]]) -> str | None:
    """Describe the first mismatch between a live and a stored prediction, if there is one."""
    context = LiveContext(loaded, repair=False)
    for name in samples:
        spec = get_model_spec(name)
        if spec.live_predictor is None:
            continue
        column = spec.output_column
        live_regions = loaded.release.targets[name].get_live_regions()
        stored_rows = [row for row in samples[name] if row["region"] in live_regions]
        live_rows = [row | {column: None} for row in stored_rows]
        try:
            context.get_predictor(name).update_rows(live_rows)
        except UnavailableError as error:
            return f"/v1/live/{name} would answer 503. {error}"
        for stored_row, live_row in zip(stored_rows, live_rows, strict=True):
            expected = stored_row[column]
            actual = live_row[column]
            if expected != actual and not _is_close(expected, actual, spec.live_tolerance):
                return (
                    f"/v1/live/{name} gives {column} = {actual} for {stored_row['building_id']!r} "
                    f"in {stored_row['region']}, but the stored value is {expected}."
                )
    return None


def _is_close(expected: float | None, actual: float | None, tolerance: float) -> bool:
    if expected is None or actual is None:
        return False
    return math.isclose(expected, actual, abs_tol=tolerance)
