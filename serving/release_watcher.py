"""Load the release in service, and follow the release pointer.

A request gets its `LoadedRelease` once, so that no response mixes two releases.
"""

import logging
import time
from functools import cache, cached_property, lru_cache
from typing import Any

import orjson
from starlette.responses import Response

from urbanlens.errors import DamagedFileError, UnavailableError
from urbanlens.evaluation.verdict import SubsetVerdict
from urbanlens.lifecycle.status import list_source_ages
from urbanlens.modeling.spec import ModelSpec
from urbanlens.serving.lookup import PredictionLookup
from urbanlens.workspace import releases
from urbanlens.workspace.store import Artifact, Workspace


class LoadedRelease:
    """A release whose predictions are memory-mapped, and verified again when a file changes.

    Args:
        workspace: The workspace that stores the release.
        release_id: The release's id.

    Attributes:
        release: The release's record.
        get_subsets: Returns the verdict on each subset of inputs, given an evaluation's key.
    """

    def __init__(self, workspace: Workspace, release_id: str) -> None:
        self.workspace = workspace
        self.release = releases.load_release(workspace, release_id)
        self.get_subsets = cache(self._read_subsets)
        self._lookups: dict[str, tuple[list[int], PredictionLookup]] = {}
        self._get_metadata = lru_cache(maxsize=1)(self._build_metadata)
        self._get_streams = cache(lambda version: workspace.read_model(version).streams)

    def get_lookup(self, name: str) -> PredictionLookup:
        """Return a model's stored predictions.

        Args:
            name: The model's name.

        Raises:
            UnavailableError: If the release does not contain the model.
            DamagedFileError: If a file of the predictions is damaged.
        """
        targets = self.release.get_targets(name)
        if not targets:
            raise UnavailableError(f"No {name} model has been released yet.")
        directories = (
            self.workspace.get_verified_directory("predictions", target.predictions)
            for target in targets
        )
        # A run replaces a damaged directory, after which the mapped files are the deleted ones.
        change_times = [directory.stat().st_ctime_ns for directory in directories]
        cached_times, lookup = self._lookups.get(name, (None, None))
        if lookup is None or cached_times != change_times:
            lookup = PredictionLookup(self.workspace, self.release, name)
            self._lookups[name] = change_times, lookup
        return lookup

    @property
    def lookups(self) -> dict[str, PredictionLookup]:
        """The stored predictions of each released model."""
        return {name: self.get_lookup(name) for name in self.release.models}

    @cached_property
    def model_overviews(self) -> dict[str, dict[str, Any]]:
        """The extent and the example rows of each released model."""
        return {name: lookup.build_overview() for name, lookup in self.lookups.items()}

    def find_at_point(self, spec: ModelSpec, lon: float, lat: float) -> orjson.Fragment | None:
        """Look up a model's prediction at a point.

        Args:
            spec: The model, which need not be released.
            lon: The longitude in degrees.
            lat: The latitude in degrees.

        Returns:
            The row as JSON, or None. For a model with outcomes, a JSON array of rows.
        """
        is_released = spec.name in self.release.models
        rows = self.get_lookup(spec.name).find_at_point(lon, lat) if is_released else []
        if spec.has_outcomes:
            return join_json_fragments(rows)
        return orjson.Fragment(rows[0]) if rows else None

    def verify(self) -> None:
        """Raise `DamagedFileError` if the predictions, a model or an encoder is damaged."""
        for target in self.release.targets.values():
            artifacts = [Artifact("predictions", target.predictions)]
            for version in {region.model for region in target.get_live_regions().values()}:
                encoder_keys = self._get_streams(version).values()
                artifacts.append(Artifact("models", version))
                artifacts += [Artifact("encoders", key) for key in encoder_keys if key]
            self.workspace.verify(artifacts)

    def create_response(self, media_type: str = "application/json", **content: object) -> Response:
        """Create a JSON response that includes the fields of `ReleaseMetadata`.

        Args:
            media_type: The response's content type.
            **content: The other members of the body, which orjson must be able to serialise.

        Returns:
            A response with status 200.
        """
        metadata = self._get_metadata(time.time() // 60)
        return Response(orjson.dumps(metadata | content), media_type=media_type)

    def _read_subsets(self, evaluation_key: str) -> dict[str, SubsetVerdict]:
        return self.workspace.read_evaluation(evaluation_key).verdict.subsets

    def _build_metadata(self, minute: float) -> dict[str, Any]:
        """Build the `ReleaseMetadata`. `minute` is only a cache key, since sources become stale."""
        # The oldest source of each kind sorts last, and so determines `data_as_of`.
        ages = sorted(list_source_ages(self.release), key=lambda age: age.age_days)
        return {
            "release": self.release.id,
            "model_versions": {name: target.model for name, target in self.release.targets.items()},
            "data_as_of": {age.source: age.since for age in ages},
            "stale_sources": sorted({age.source for age in ages if age.stale}),
        }


def join_json_fragments(fragments: list[bytes]) -> orjson.Fragment:
    """Join serialised JSON values into a JSON array, without parsing them."""
    return orjson.Fragment(b"[%b]" % b",".join(fragments))


class ReleaseWatcher:
    """Provides the release to serve, and reloads it when the release pointer moves.

    Args:
        workspace: The workspace to serve.
        pinned_release_id: A release to serve regardless of the pointer.
    """

    def __init__(self, workspace: Workspace, pinned_release_id: str | None) -> None:
        self.workspace = workspace
        self._pinned_release_id = pinned_release_id
        self._loaded: LoadedRelease | None = None

    def get_release(self) -> LoadedRelease | None:
        """Return the release to serve, or None if nothing has been released."""
        release_id = self._pinned_release_id or releases.get_current_id(self.workspace)
        if release_id and (self._loaded is None or self._loaded.release.id != release_id):
            self._loaded = LoadedRelease(self.workspace, release_id)
        return self._loaded

    def require_release(self) -> LoadedRelease:
        """Return the release to serve, or raise `UnavailableError` if there is none."""
        loaded = self.get_release()
        if loaded is None:
            raise UnavailableError("Nothing has been released yet.")
        return loaded

    def is_ready(self) -> bool:
        """Return False if the release to serve is damaged, and True otherwise."""
        try:
            if loaded := self.get_release():
                loaded.verify()
        except DamagedFileError as error:
            logging.getLogger("bentoml").error("The service is not ready: %s", error)
            return False
        return True
