"""Find the artifacts and the temporary directories that can be deleted."""

import shutil
from collections import defaultdict
from contextlib import suppress
from itertools import islice

from urbanlens.errors import DamagedFileError
from urbanlens.features.views import get_served_views, get_training_views
from urbanlens.workspace import releases
from urbanlens.workspace.files import TEMPORARY_DIRECTORY_PATTERN
from urbanlens.workspace.journal import read_journal
from urbanlens.workspace.layout import ArtifactKind, is_temporary_directory
from urbanlens.workspace.records import Release, Snapshot
from urbanlens.workspace.runs import RunRecord
from urbanlens.workspace.store import Workspace

# A kind precedes those that it refers to, so an interrupted deletion leaves no dangling reference.
_PRUNED_KINDS: tuple[ArtifactKind, ...] = (
    "predictions",
    "evaluations",
    "models",
    "parts",
    "features",
    "embeddings",
    "encoders",
    "buildings",
    "sources",
)


class _ReferenceCollector:
    """The keys that are reachable from releases and runs.

    Keys are hashes, so those of all kinds share one set.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.keys: set[str] = set()

    def add_release(self, release: Release) -> None:
        """Add a release's predictions, evaluations, models and input data."""
        for target in release.targets.values():
            self.keys.add(target.predictions)
            for key in {served.evaluation for served in target.regions.values()}:
                self.add_evaluation(key)
            for version in target.group_by_model():
                self.add_model(version)
            for region in self._add_snapshot(target.snapshot):
                self.keys.update(get_served_views(self._workspace, target, region).values())

    def add_evaluation(self, key: str) -> None:
        """Add an evaluation, its model and its input data."""
        if self._add_key("evaluations", key):
            record = self._workspace.read_evaluation(key)
            self.add_model(record.model)
            self._add_snapshot(record.snapshot)

    def add_model(self, key: str) -> None:
        """Add a model and its training data, which new labels and drift are measured against."""
        if not self._add_key("models", key):
            return
        record = self._workspace.read_model(key)
        self.keys |= set(filter(None, [record.base, *record.streams.values()]))
        for region in self._add_snapshot(record.snapshot):
            self.keys.update(get_training_views(self._workspace, record, region).values())

    def add_run(self, run: RunRecord) -> None:
        """Add the artifacts that a run created or reused, so that the next run can reuse them."""
        for step in run.list_steps():
            for key in step.made.values():
                with suppress(DamagedFileError):
                    self.add_evaluation(key)
                    self.add_model(key)
                    if self._add_key("releases", key):
                        self.add_release(releases.load_release(self._workspace, key))
        if stop := run.stop:
            for snapshot in stop.inputs.values():
                with suppress(DamagedFileError):
                    self._add_snapshot(snapshot)

    def _add_snapshot(self, snapshot: Snapshot) -> list[str]:
        """Add the regions' tables and sources, and return the names of the regions that exist."""
        names = []
        for region in snapshot.regions:
            if self._add_key("buildings", region.buildings):
                self.keys.update(self._workspace.read_buildings(region.buildings).sources.values())
                names.append(region.region)
        return names

    def _add_key(self, kind: ArtifactKind, key: str) -> bool:
        """Add a key, and return whether its artifact exists."""
        self.keys.add(key)
        return self._workspace.exists(kind, key)


def find_unreferenced_artifacts(
    workspace: Workspace, keep: int, runs: list[RunRecord]
) -> dict[ArtifactKind, list[str]]:
    """Find the artifacts that no retained release or run refers to.

    Args:
        workspace: The open workspace.
        keep: The number of releases to retain, including the one in service.
        runs: The runs whose outputs are retained.

    Returns:
        The keys by kind, in an order in which they can be deleted safely.

    Raises:
        DamagedFileError: A record is damaged, so the dependencies of the release in service are
            unknown.
    """
    references = _ReferenceCollector(workspace)
    if served := releases.load_current(workspace):
        references.add_release(served)
    # A release that was rolled back is kept as long as an ancestor is, for `rollback --to`.
    recent_ids = list(dict.fromkeys(entry.release for entry in reversed(read_journal(workspace))))
    withdrawn = releases.list_withdrawn_releases(workspace)
    recent = [release for release in withdrawn if release.id in recent_ids[:keep]]
    ancestors = list(islice(releases.iterate_lineage(workspace), 1, keep))
    for release in ancestors + recent:
        with suppress(DamagedFileError):  # Such a release cannot be rolled back to.
            references.add_release(release)
    for run in runs:
        references.add_run(run)
    unreferenced = defaultdict(list)
    for kind in _PRUNED_KINDS:
        for key in workspace.list_managed_keys(kind):
            # The key of an embedding shard starts with the key of its encoder.
            if key.partition("-")[0] not in references.keys:
                unreferenced[kind].append(key)
    return unreferenced


def delete_temporary_directories(workspace: Workspace) -> None:
    """Delete the temporary directories of killed processes.

    The caller must hold the pointer lock, and no other run may be in progress. Those in `feast` are
    deleted separately, under the Feast lock.
    """
    directories = list(filter(is_temporary_directory, workspace.root.glob("scratch/*/")))
    for parent in "", "journal/":
        directories += workspace.root.glob(f"{parent}{TEMPORARY_DIRECTORY_PATTERN}/")
    for directory in directories:
        shutil.rmtree(directory, ignore_errors=True)
