"""Publish the feature views that Feast lacks. Feast is imported only if there are any.

To repair the online store, the service runs `python -m MODULE WORKSPACE KEY...` on this module.
"""

import os
import sys
from collections.abc import Iterable

from urbanlens.feature_repo.catalog import Catalog
from urbanlens.workspace.store import Workspace


def publish_views(workspace: Workspace, keys: Iterable[str], force: bool = False) -> int:
    """Register and materialise the views that are not published, or whose online rows differ.

    Args:
        workspace: The workspace that stores the features.
        keys: The keys of the views.
        force: Whether to also materialise those that are already published.

    Returns:
        The number of views that were published.
    """
    keys = sorted(set(keys))
    if not keys or not (force or Catalog(workspace).list_unpublished(keys)):
        return 0
    from urbanlens.feature_repo.store import FeatureRepository

    return FeatureRepository(workspace).publish(keys, force)


def main() -> None:
    """Republish the views that the command line names, at a low CPU priority."""
    os.nice(10)
    workspace_path, *keys = sys.argv[1:]
    workspace = Workspace(workspace_path)
    if os.access(workspace.root, os.W_OK):
        publish_views(workspace, keys)
    else:
        from urbanlens.feature_repo.store import FeatureRepository

        FeatureRepository(workspace).refill_online_store(keys)


if __name__ == "__main__":
    main()
