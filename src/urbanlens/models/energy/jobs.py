"""The energy model's handler of jobs in the inference process."""

from pathlib import Path

import numpy as np
import pandas as pd

from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.energy.estimator import EnergyClassifier
from urbanlens.models.energy.labels import add_recorded_bands
from urbanlens.models.energy.subsets import choose_subset
from urbanlens.serving import uploads
from urbanlens.serving.jobs import FacadeContext, InferenceJob, rank_contributions
from urbanlens.workspace.records import ModelRecord


class EnergyJobHandler:
    """Prepare uploaded photos and predict with one stored version of the energy model.

    Args:
        directory: The directory of the stored model.
        record: The model's record.
    """

    def __init__(self, directory: Path, record: ModelRecord) -> None:
        self._classifier = EnergyClassifier.load(directory)
        self._high_bands = record.question

    def prepare_photos(self, job: InferenceJob, stream: str, size: int) -> uploads.LocationViews:
        """Decode and crop the job's photo of one stream.

        Args:
            job: A job with exactly one photo of `stream`.
            stream: "facade" or "aerial".
            size: The encoder's input size, in pixels.

        Returns:
            The views to embed.
        """
        (content,) = job["photos"][stream]
        if stream == "aerial":
            return uploads.prepare_aerial_photo(content, size)
        context = job.get("facade", FacadeContext(footprint=None, pose={}))
        return uploads.prepare_facade_photo(content, context, size)

    def predict(self, job: InferenceJob, inputs: ModelInputs) -> pd.DataFrame:
        """Predict the efficiency of the job's buildings.

        Args:
            job: The stored rows and the options of the request.
            inputs: The online features, and the embeddings of any uploaded photos.

        Returns:
            The public columns for each row, with `explanation` if the job requests it, and with
            `inputs`, the subset that was used, if the job has photos.
        """
        rows = pd.DataFrame(job["rows"], columns=["band_recorded", "residential"])
        rows = rows.rename(columns={"band_recorded": "band"}).astype({"residential": "boolean"})
        available = {name for name, table in inputs.tables.items() if table.notna().any(axis=None)}
        subset = choose_subset(job.get("subsets", ()), set(job["photos"]), available)
        outputs = self._classifier.predict(rows, inputs, subset or "")
        outputs = add_recorded_bands(rows, outputs, self._high_bands)
        if job.get("explain"):
            names, contributions = self._classifier.compute_contributions(inputs, len(rows))
            contributions = np.where(outputs[["p_high"]].isna(), 0, contributions)
            outputs["explanation"] = [rank_contributions(names, row) for row in contributions]
        if job["photos"]:
            outputs["inputs"] = subset
        return outputs
