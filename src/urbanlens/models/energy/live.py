"""Live energy predictions in the caller's process, for the check of a release."""

from urbanlens.errors import UrbanlensError
from urbanlens.serving.jobs import InferenceJob
from urbanlens.serving.live import LiveContext, Row


class LiveEnergyPredictor:
    """Run the jobs that `/v1/live/energy` would send to the inference process.

    Args:
        context: The loaded release and its online store.
    """

    def __init__(self, context: LiveContext) -> None:
        self._context = context

    def update_rows(self, rows: list[Row]) -> None:
        """Replace the estimates in `rows` with new ones from the online features.

        Args:
            rows: Stored predictions, which are modified in place.

        Raises:
            UrbanlensError: If a job fails.
        """
        from urbanlens.serving.inference import InferenceWorker

        loaded = self._context.loaded
        target = loaded.release.targets["energy"]
        worker = InferenceWorker(loaded.workspace)
        for version in {row["model_version"] for row in rows}:
            version_rows = [row for row in rows if row["model_version"] == version]
            tables = self._context.read_online_tables(target, version_rows)
            job = InferenceJob(model=version, rows=version_rows, photos={}, tables=tables)
            (outputs,) = worker.run_jobs([job])
            if isinstance(outputs, UrbanlensError):
                raise outputs
            for row, output in zip(version_rows, outputs, strict=True):
                row.update(output)
