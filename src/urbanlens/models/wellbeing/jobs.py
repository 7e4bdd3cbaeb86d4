"""The wellbeing model's handler of jobs in the inference process."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.wellbeing.estimator import DecileEstimator
from urbanlens.models.wellbeing.subsets import choose_subset, find_present_views
from urbanlens.serving import uploads
from urbanlens.serving.jobs import InferenceJob
from urbanlens.workspace.records import ModelRecord


class WellbeingJobHandler:
    """Prepare uploaded photos and predict with one stored version of the wellbeing model.

    Args:
        directory: The directory of the stored model.
        record: The model's record, which this handler does not need.
    """

    def __init__(self, directory: Path, record: ModelRecord) -> None:
        self._estimator = DecileEstimator.load(directory)

    def prepare_photos(self, job: InferenceJob, stream: str, size: int) -> uploads.LocationViews:
        """Decode the job's photos, and group their views into places as in the training data.

        Args:
            job: A job with photos of `stream`.
            stream: The name of the stream, which is "street".
            size: The encoder's input size, in pixels.

        Returns:
            The views to embed.
        """
        views_per_place = self._estimator.metadata.views_per_place
        return uploads.prepare_street_photos(job["photos"][stream], views_per_place, size)

    def predict(self, job: InferenceJob, inputs: ModelInputs) -> pd.DataFrame:
        """Predict the deciles of one zone that contains all the uploaded places.

        Args:
            job: The options of the request.
            inputs: The embeddings of the uploaded photos, with one row per place.

        Returns:
            One row per outcome, with `inputs`, the subset whose cuts were used.
        """
        street_table = inputs.tables["street"]
        view_count = int(find_present_views(street_table).sum())
        subset = choose_subset(job.get("subsets", ()), view_count)
        places = pd.DataFrame({"row": 0, "locations": 1}, street_table.index)
        zone = pd.DataFrame({"n_locations": [len(places)]})
        outputs = self._estimator.predict(zone, replace(inputs, places=places), subset or "")
        return outputs.assign(inputs=subset)
