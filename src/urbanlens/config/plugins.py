"""Find the installed models, through the entry point group `urbanlens.models`."""

from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from urbanlens.errors import UrbanlensError

if TYPE_CHECKING:
    from urbanlens.modeling.spec import ModelSpec

ENTRY_POINT_GROUP = "urbanlens.models"


@cache
def load_model_plugins() -> dict[str, "ModelSpec"]:
    """Return the `ModelSpec` of each installed model by its name, in the order of display."""
    specs: list[ModelSpec] = []
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        spec = entry_point.load()
        if spec.name != entry_point.name or any(spec.name == other.name for other in specs):
            raise UrbanlensError(
                f"The entry point {entry_point.name} = {entry_point.value} must have the name "
                f"of its model, {spec.name!r}, and no other installed model may have that name."
            )
        specs.append(spec)
    return {spec.name: spec for spec in sorted(specs, key=lambda spec: (spec.order, spec.name))}
