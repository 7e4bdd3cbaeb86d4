"""Apply the gate to a challenger's out-of-fold estimates, for each target and region."""

from __future__ import annotations

from functools import cache, cached_property
from typing import TYPE_CHECKING

from pydantic import BaseModel

from urbanlens.config import format_key, get_model_name
from urbanlens.context import StepContext, record_step
from urbanlens.evaluation.verdict import MIN_ROWS, Finding, RegionVerdict, Verdict
from urbanlens.features.imagery.encoder_store import compute_settings_key
from urbanlens.features.views import list_view_keys
from urbanlens.lifecycle.drift import measure_input_drift
from urbanlens.lifecycle.retraining import can_predict, get_label_hashes
from urbanlens.modeling.protocols import AnyModel, create_model
from urbanlens.workspace import releases
from urbanlens.workspace.records import EVALUATION_VERSION, EvaluationRecord, Snapshot
from urbanlens.workspace.store import compute_key

if TYPE_CHECKING:
    import pandas as pd

    from urbanlens.datasets.dataset import Dataset
    from urbanlens.evaluation.gate import RegionGate


class _Comparison(BaseModel):
    """The baseline that a challenger is compared with in one region."""

    evaluation: str | None = None
    """The key of the incumbent's evaluation, which holds its out-of-fold estimates. It is None if
    that is damaged, or the incumbent is the challenger."""
    same_data: bool = False
    cumulative_loss: float = 0


def evaluate_model(
    workspace: str, run_id: str, name: str, snapshot: Snapshot, model: str
) -> dict[str, EvaluationRecord]:
    """Apply the gate to each target of a challenger. A refusal is a result, and raises no error.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The model name, such as `height`.
        snapshot: The regions, with the keys of their stored tables.
        model: The version of the challenger.

    Returns:
        The stored evaluation of each target.
    """
    with record_step(workspace, run_id, "evaluate", name) as step:
        evaluator = _Evaluator(step, name, step.select_regions(name, snapshot), model)
        records = {target: evaluator.evaluate(target) for target in step.get_settings(name).gates}
        keys = {target: record.key for target, record in records.items()}
        step.finish(_format_summary(records), **keys)
        return records


def _format_summary(records: dict[str, EvaluationRecord]) -> str:
    if len(records) > 1:
        unit = "outcomes"
        passed = {name.partition(".")[2]: record.verdict.passed for name, record in records.items()}
    else:
        (verdict,) = (record.verdict for record in records.values())
        if len(verdict.regions) == 1:
            return f"{'passed' if verdict.passed else 'REFUSED'}: {verdict.reasons[0]}"
        unit = "regions"
        passed = {name: region.passed for name, region in verdict.regions.items()}
    summary = f"{sum(passed.values())} of {len(passed)} {unit} passed"
    refused = [name for name, has_passed in passed.items() if not has_passed]
    return f"{summary}; REFUSED: {', '.join(refused)}" if refused else summary


class _Evaluator:
    """Evaluates the targets of one challenger, whose estimates are loaded only once."""

    def __init__(self, step: StepContext, name: str, snapshot: Snapshot, version: str) -> None:
        self._step = step
        self._snapshot = snapshot
        self._version = version
        self._workspace = step.workspace
        self._settings = step.get_settings(name)

    def evaluate(self, target: str) -> EvaluationRecord:
        """Return the evaluation of `target`, which is computed unless it is already stored."""
        workspace = self._workspace
        comparisons = self._find_comparisons(target)
        settings_key = compute_settings_key(workspace, self._settings)
        key = compute_key(EVALUATION_VERSION, target, self._version, comparisons, settings_key)
        if rolled_back := self._find_rolled_back_regions(target):
            key = compute_key(key, rolled_back)
        if not workspace.is_intact("evaluations", key):
            from urbanlens.workspace.out_of_fold import write_scored_rows

            verdict, scored = self._score(target, comparisons)
            for region, release_id in rolled_back.items():
                reason = (
                    f"Model {self._version} was rolled back. `urbanlens rollback --to "
                    f"{release_id}` puts it in service again."
                )
                verdict.regions[region].findings.insert(0, Finding(passed=False, reason=reason))
                verdict.findings = Verdict.from_regions(verdict.regions).findings
            record = EvaluationRecord(
                key=key,
                version=EVALUATION_VERSION,
                target=target,
                model=self._version,
                settings=settings_key,
                snapshot=self._snapshot,
                verdict=verdict,
            )
            with workspace.create_artifact("evaluations", key, record) as directory:
                if scored is not None:
                    write_scored_rows(directory, scored)
        return workspace.read_evaluation(key)

    def _find_rolled_back_regions(self, target: str) -> dict[str, str]:
        """Map each region in which the challenger was rolled back to the release that had it."""
        withdrawn = releases.find_withdrawn_deployments(self._workspace)
        release_ids = {}
        for region in self._snapshot.names:
            deployment = releases.Deployment(target, region, self._version)
            if deployment in withdrawn:
                release_ids[region] = withdrawn[deployment]
        return release_ids

    def _find_comparisons(self, name: str) -> dict[str, _Comparison]:
        """Find the baseline of the target `name` in each region.

        An incumbent is a baseline only if its label definition is unchanged and its inputs have not
        drifted. Otherwise its stored estimates no longer describe it.
        """
        workspace = self._workspace
        target = self._step.get_served_target(name)
        max_drift = self._step.plan.config.checks.max_drift
        # Regions share evaluations, and each of these reads the records of all regions.
        read_evaluation = cache(workspace.read_evaluation)
        has_same_data = cache(self._has_same_data)
        comparisons = {}
        for region in self._snapshot.regions:
            served = target.regions.get(region.region) if target else None
            if served is None or not can_predict(self._step, served.model):
                continue
            incumbent = workspace.read_model(served.model)
            drift = measure_input_drift(workspace, incumbent, region).values()
            has_drifted = any(stream.distance > max_drift for stream in drift)
            if has_drifted or incumbent.question != self._settings.question:
                continue
            evaluation = read_evaluation(served.evaluation)
            loss = evaluation.verdict.regions[region.region].cumulative_loss
            if served.model != self._version and workspace.is_intact("evaluations", evaluation.key):
                comparisons[region.region] = _Comparison(
                    evaluation=evaluation.key,
                    same_data=has_same_data(evaluation.key),
                    cumulative_loss=loss,
                )
            elif loss:
                comparisons[region.region] = _Comparison(cumulative_loss=loss)
        return comparisons

    def _has_same_data(self, evaluation_key: str) -> bool:
        """Return whether an incumbent was fitted on the challenger's labels and features.

        A model with an earlier evaluation version was fitted on only part of its labels.
        """
        workspace = self._workspace
        evaluation = workspace.read_evaluation(evaluation_key)
        incumbent = workspace.read_model(evaluation.model)

        def get_data_keys(snapshot: Snapshot) -> tuple[object, object]:
            label_hashes = get_label_hashes(workspace, evaluation.target, snapshot)
            return label_hashes, list_view_keys(workspace, snapshot, incumbent.streams)

        has_same_keys = get_data_keys(incumbent.snapshot) == get_data_keys(self._snapshot)
        return evaluation.version == EVALUATION_VERSION and has_same_keys

    def _score(
        self, target: str, comparisons: dict[str, _Comparison]
    ) -> tuple[Verdict, pd.DataFrame | None]:
        from urbanlens.evaluation.scoring import evaluate_target

        model = create_model(target, self._settings)
        record = self._workspace.read_model(self._version)
        gates = self._create_gates(target, model, comparisons)
        if record.fitted:
            rows = self._dataset.rows
            rows = rows[model.is_estimable(rows) | model.get_labels(rows).notna()]
            return evaluate_target(model, rows, self._out_of_fold, self._unlabelled_outputs, gates)
        remedy = f"Add labels: a region needs at least {MIN_ROWS} to be scored."
        findings = [Finding(passed=False, reason=f"{record.description} {remedy}")]
        regions = {
            region: RegionVerdict(findings=findings, threshold=gate.threshold)
            for region, gate in gates.items()
        }
        return Verdict.from_regions(regions), None

    def _create_gates(
        self, target: str, model: AnyModel, comparisons: dict[str, _Comparison]
    ) -> dict[str, RegionGate]:
        from urbanlens.evaluation.gate import Incumbent, RegionGate
        from urbanlens.workspace.out_of_fold import read_scored_rows

        settings = self._settings.gates[target]
        outcome = target.partition(".")[2]
        key_prefix = ["models", get_model_name(target)]
        if outcome and settings is not self._settings.gate:
            key_prefix += ["outcomes", outcome]
        rows = self._dataset.rows
        labels = dict(list(model.get_labels(rows).dropna().groupby(rows["region"])))
        estimates = {
            key: read_scored_rows(self._workspace, key)
            for key in {comparison.evaluation for comparison in comparisons.values()}
            if key
        }
        gates = {}
        for region in self._snapshot.names:
            threshold = settings.get_threshold(region)
            if threshold is None:
                threshold = model.compute_default_threshold(labels.get(region, ()))
            incumbent = None
            if comparison := comparisons.get(region):
                scored = estimates.get(comparison.evaluation or "")
                incumbent = Incumbent(scored, comparison.same_data, comparison.cumulative_loss)
            setting = format_key(*key_prefix, "gate", "regions", region, settings.THRESHOLD_KEY)
            gates[region] = RegionGate(threshold, setting, settings.margin, incumbent)
        return gates

    @cached_property
    def _dataset(self) -> Dataset:
        from urbanlens.datasets.dataset import load_run_dataset

        return load_run_dataset(self._step, self._settings.NAME, self._snapshot)

    @cached_property
    def _out_of_fold(self) -> pd.DataFrame:
        from urbanlens.workspace.out_of_fold import read_out_of_fold

        return read_out_of_fold(self._workspace, self._version)

    @cached_property
    def _unlabelled_outputs(self) -> pd.DataFrame:
        from urbanlens.datasets.predictor import Predictor

        rows = self._dataset.sample_unlabelled_rows()
        if rows.empty:
            return self._out_of_fold[:0]
        month = self._step.plan.month
        predictor = Predictor(self._workspace, self._settings, self._version, month)
        return predictor.predict_rows(self._snapshot, rows)
