"""Compare a staged release's estimates with those of the release in service."""

from collections.abc import Iterator

from urbanlens.config import get_model_name
from urbanlens.context import StepContext
from urbanlens.features.views import list_model_inputs
from urbanlens.lifecycle.drift import read_monitored_estimates
from urbanlens.modeling.protocols import create_model
from urbanlens.workspace.records import Release, Target
from urbanlens.workspace.runs import Change


def find_output_changes(step: StepContext, staged: Release) -> Iterator[Change]:
    """Yield the differences from the parent release that exceed the limits under `[checks]`.

    Args:
        step: The context of the current step.
        staged: The release that is about to be committed.
    """
    for name, target in staged.targets.items():
        previous = step.get_served_target(name)
        if previous is None or previous.predictions == target.predictions:
            continue
        yield from _find_missing_sources(step, previous, target)
        if step.workspace.is_intact("predictions", previous.predictions):
            yield from _compare_estimates(step, previous, target)
    for step_record in step.run.list_steps("predict"):
        for name, regions in step_record.unserved.items():
            previous = step.get_served_target(name)
            if previous is None:
                continue
            for region in sorted(previous.regions.keys() & regions):
                message = f"No {name} model can serve {region}, which would leave service."
                yield Change(message=message, region=region, target=name)


def _find_missing_sources(step: StepContext, previous: Target, target: Target) -> Iterator[Change]:
    """Yield the regions in which a model that was not replaced has lost one of its inputs."""
    workspace = step.workspace
    for region, served in target.get_live_regions().items():
        if region not in previous.regions or previous.regions[region].model != served.model:
            continue
        streams = workspace.read_model(served.model).streams
        old_inputs = list_model_inputs(workspace, previous.snapshot.get_region(region), streams)
        new_inputs = list_model_inputs(workspace, target.snapshot.get_region(region), streams)
        if missing := sorted(old_inputs - new_inputs):
            message = (
                f"The {target.name} model in service would predict {region} without its "
                f"{' and '.join(missing)}, since no model that was trained without has passed."
            )
            yield Change(message=message, region=region, target=target.name)


def _compare_estimates(step: StepContext, previous: Target, target: Target) -> Iterator[Change]:
    """Yield the regions in which too many estimates were lost or changed."""
    limits = step.plan.config.checks
    model = create_model(target.name, step.get_settings(get_model_name(target.name)))
    column = model.spec.output_column
    tolerance = model.output_tolerance
    new_estimates = read_monitored_estimates(step, target).dropna()
    previous_estimates = read_monitored_estimates(step, previous).dropna()
    for region, old_estimates in previous_estimates.groupby("region"):
        if region not in target.regions:
            continue
        old_model = step.workspace.read_model(previous.regions[region].model)
        new_model = step.workspace.read_model(target.regions[region].model)
        differences = (new_estimates.reindex(old_estimates.index) - old_estimates).abs()
        lost_share = differences.isna().mean()
        moved_share = (differences.dropna() > tolerance).mean()
        if lost_share >= limits.max_lost:
            message = (
                f"{lost_share:.0%} of the ids in {region} no longer have an estimate of "
                f"{target.name}."
            )
        elif old_model.question == new_model.question and moved_share > limits.max_moved:
            message = (
                f"{moved_share:.0%} of the {target.name} estimates in {region} moved by over "
                f"{tolerance:g} in {column}."
            )
        else:
            continue
        yield Change(message=message, region=region, target=target.name)
