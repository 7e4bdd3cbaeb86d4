"""The components that train, evaluate and apply any registered model."""

from kfp.dsl import Dataset, Input, Metrics, Model, Output

from urbanlens.components.definition import component


@component
def decide(workspace: str, run_id: str, name: str, snapshot: Input[Dataset]) -> bool:
    """Decide whether a model is retrained in this run.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The name of the model.
        snapshot: The `Snapshot` of the published features.

    Returns:
        Whether to train a challenger.
    """
    from urbanlens.components.artifacts import read_artifact
    from urbanlens.steps.decide import decide_retraining
    from urbanlens.workspace.records import Snapshot

    return decide_retraining(workspace, run_id, name, read_artifact(snapshot, Snapshot))


@component
def train(
    workspace: str, run_id: str, name: str, snapshot: Input[Dataset], model: Output[Model]
) -> None:
    """Train a challenger, or reuse one that was trained on the same inputs.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The name of the model.
        snapshot: The `Snapshot` of the published features.
        model: Receives the version of the challenger.
    """
    from urbanlens.components.artifacts import read_artifact, write_artifact
    from urbanlens.steps.train import train_model
    from urbanlens.workspace.records import Snapshot

    version = train_model(workspace, run_id, name, read_artifact(snapshot, Snapshot))
    write_artifact(model, version, version=version)


@component
def evaluate(
    workspace: str,
    run_id: str,
    name: str,
    snapshot: Input[Dataset],
    model: Input[Model],
    verdict: Output[Metrics],
) -> bool:
    """Score a challenger, and apply the gate in each region.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The name of the model.
        snapshot: The `Snapshot` of the published features.
        model: The version of the challenger.
        verdict: Receives the `EvaluationRecord` of each target, with the scores as metadata.

    Returns:
        Whether any target passed in any region.
    """
    from urbanlens.components.artifacts import read_artifact, write_artifact
    from urbanlens.steps.evaluate import evaluate_model
    from urbanlens.workspace.records import Snapshot

    version = read_artifact(model, str)
    records = evaluate_model(workspace, run_id, name, read_artifact(snapshot, Snapshot), version)
    scores = {
        f"{target}.{key}".removeprefix(f"{name}."): value
        for target, record in records.items()
        for key, value in record.verdict.metrics.items()
    }
    write_artifact(verdict, records, **scores)
    regions = [region for record in records.values() for region in record.verdict.regions.values()]
    return any(region.passed for region in regions)


@component
def promote(
    workspace: str,
    run_id: str,
    name: str,
    snapshot: Input[Dataset],
    verdict: Input[Metrics],
    predictions: Output[Dataset],
) -> str:
    """Predict with the challenger where it passed, and with the model in service elsewhere.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The name of the model.
        snapshot: The `Snapshot` of the published features.
        verdict: The `EvaluationRecord` of each target.
        predictions: Receives the returned keys.

    Returns:
        The keys of the model's targets, separated by commas.
    """
    from urbanlens.components.artifacts import read_artifact, write_artifact
    from urbanlens.steps.predict import predict_targets
    from urbanlens.workspace.records import EvaluationRecord, Snapshot

    verdicts = read_artifact(verdict, dict[str, EvaluationRecord])
    targets = predict_targets(workspace, run_id, name, read_artifact(snapshot, Snapshot), verdicts)
    write_artifact(predictions, targets)
    return targets


@component
def repredict(
    workspace: str, run_id: str, name: str, snapshot: Input[Dataset], predictions: Output[Dataset]
) -> str:
    """Predict with the model in service.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The name of the model.
        snapshot: The `Snapshot` of the published features.
        predictions: Receives the returned keys.

    Returns:
        The keys of the model's targets, separated by commas.
    """
    from urbanlens.components.artifacts import read_artifact, write_artifact
    from urbanlens.steps.predict import predict_targets
    from urbanlens.workspace.records import Snapshot

    targets = predict_targets(workspace, run_id, name, read_artifact(snapshot, Snapshot), {})
    write_artifact(predictions, targets)
    return targets
