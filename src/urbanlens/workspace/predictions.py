"""Write and read the predictions of a release, which the export and the service share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from urbanlens.workspace.prediction_index import create_prediction_index
from urbanlens.workspace.records import PredictionsRecord, Release, Snapshot, Target
from urbanlens.workspace.store import Workspace

if TYPE_CHECKING:
    import geopandas as gpd

_PREDICTIONS_FILE = "predictions.parquet"


@contextmanager
def create_predictions(
    workspace: Workspace, key: str, model: str, snapshot: Snapshot
) -> Iterator[Callable[["gpd.GeoDataFrame", int], None]]:
    """Create a `predictions` artifact, which holds a Parquet file and a prediction index.

    Args:
        workspace: The open workspace.
        key: The key of the artifact.
        model: The version of the target's newest model.
        snapshot: The regions, with the keys of their stored tables.

    Yields:
        A function that appends a table. It takes the table and the index of its region in
        `snapshot`.
    """
    record = PredictionsRecord(model=model, snapshot=snapshot, rows=0)
    writer = None

    def write_table(table: "gpd.GeoDataFrame", region_index: int) -> None:
        nonlocal writer
        batch = pa.Table.from_pandas(table.to_wkb(), preserve_index=False)
        if writer is None:
            path = directory / _PREDICTIONS_FILE
            writer = stack.enter_context(pq.ParquetWriter(path, batch.schema))
        writer.write(batch.cast(writer.schema))
        write_index(table, region_index)
        record.rows += len(table)

    with ExitStack() as stack:
        directory = stack.enter_context(workspace.create_artifact("predictions", key, record))
        write_index = stack.enter_context(create_prediction_index(directory))
        yield write_table


def open_predictions(workspace: Workspace, target: Target) -> pq.ParquetFile:
    """Verify a target's predictions, and open their Parquet file.

    Args:
        workspace: The open workspace.
        target: The release's entry for the target.

    Raises:
        DamagedFileError: A file of the artifact is missing or altered.
    """
    directory = workspace.get_verified_directory("predictions", target.predictions)
    return pq.ParquetFile(directory / _PREDICTIONS_FILE)


def read_predictions(workspace: Workspace, release: Release, name: str) -> pa.Table:
    """Read the predictions of all targets of a model.

    The `month` column is added here, so that months without changes share one stored table.

    Args:
        workspace: The open workspace.
        release: The release.
        name: The model name, such as `height`.

    Returns:
        The table, with geometry as WKB in longitude and latitude.
    """
    parts = []
    for target in release.get_targets(name):
        table = open_predictions(workspace, target).read()
        months = pa.array([release.get_month(served) for served in target.regions.values()])
        month = months.take(pc.index_in(table["region"], pa.array(list(target.regions))))
        parts.append(table.add_column(table.column_names.index("model_version"), "month", month))
    return pa.concat_tables(parts, promote_options="default")
