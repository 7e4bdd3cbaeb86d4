"""The pipeline's graph. Local and cluster pipelines differ only in how tasks are configured.

The name of a function under `@dsl.pipeline` is the name of its group in the Kubeflow UI.
"""

from typing import Any

from kfp import dsl
from kfp.dsl import Dataset, Input

from urbanlens.components import data, delivery, models
from urbanlens.config import Config
from urbanlens.pipelines.placement import ClusterPlacement, LocalPlacement


def build_local_pipeline(config: Config) -> Any:
    """Build the monthly pipeline for KFP's local runner.

    Args:
        config: Its models determine the graph. The settings are an argument of each run.

    Returns:
        The KFP pipeline.
    """
    builder = _GraphBuilder(config, LocalPlacement())

    @dsl.pipeline(name="urbanlens")
    def pipeline(
        workspace: str, run_id: str, config: str, month: str, retrain: str, allow_future: bool
    ) -> None:
        """Turn a config's sources into a release. `config` is JSON with absolute paths."""
        run = {"workspace": workspace, "run_id": run_id}
        builder.add_monthly_tasks(
            run, config, month=month, retrain=retrain, allow_future=allow_future
        )

    return pipeline


def build_cluster_pipeline(config: Config) -> Any:
    """Build the monthly pipeline for a cluster, where KFP supplies the run id and the schedule.

    Args:
        config: Determines the graph and the pods, and is the default of the `config` parameter.

    Returns:
        The KFP pipeline.
    """
    builder = _GraphBuilder(config, ClusterPlacement(config.cluster))
    run = {"workspace": str(config.workspace), "run_id": dsl.PIPELINE_JOB_ID_PLACEHOLDER}
    config_json = config.model_dump_json()

    @dsl.pipeline(name="urbanlens")
    def pipeline(
        month: str = "",
        retrain: str = "auto",
        config: str = config_json,
        allow_future: bool = False,
    ) -> None:
        """Turn a config's sources into a release. An empty `month` means the scheduled month."""
        builder.add_monthly_tasks(
            run,
            config,
            month=month,
            retrain=retrain,
            scheduled=dsl.PIPELINE_JOB_SCHEDULE_TIME_UTC_PLACEHOLDER,
            allow_future=allow_future,
        )

    return pipeline


def build_experiment_pipeline(config: Config) -> Any:
    """Build the local pipeline that runs one experiment and releases nothing.

    Args:
        config: Its models determine which features are computed.

    Returns:
        The KFP pipeline.
    """
    placement = LocalPlacement()
    builder = _GraphBuilder(config, placement)

    @dsl.pipeline(name="urbanlens-experiment")
    def pipeline(workspace: str, run_id: str, config: str, month: str, experiment: str) -> None:
        """Publish a config's features, and run an experiment on them."""
        run = {"workspace": workspace, "run_id": run_id}
        plan = data.plan(**run, config=config, month=month, retrain="always")
        placement.configure_task(plan)
        # The local runner can loop over a task's output only from within a group.
        with dsl.If(plan.outputs["Output"] == True):  # noqa: E712
            snapshot = builder.add_feature_tasks(run, plan).output
            placement.configure_task(delivery.experiment(**run, name=experiment, snapshot=snapshot))

    return pipeline


class _GraphBuilder:
    """Adds the tasks for a config's models to the pipeline that is being defined."""

    def __init__(self, config: Config, placement: LocalPlacement) -> None:
        settings_by_model = config.models.get_configured()
        self._configure_task = placement.configure_task
        self._model_pipelines = {
            name: _build_model_pipeline(placement, use_gpu=settings.device != "cpu")
            for name, settings in settings_by_model.items()
        }
        self._embedding_pipeline = None
        image_settings = [settings for settings in settings_by_model.values() if settings.backbones]
        if image_settings:
            use_gpu = any(settings.device != "cpu" for settings in image_settings)
            self._embedding_pipeline = _build_embedding_pipeline(placement, use_gpu)

    def add_monthly_tasks(self, run: dict[str, str], config: str, **plan_options: object) -> None:
        """Add every task from `plan` to `release`, with `report` as the exit handler.

        Args:
            run: The `workspace` and `run_id` arguments that every component takes.
            config: The config as JSON.
            **plan_options: The other arguments of the `plan` component.
        """
        configure_task = self._configure_task
        with dsl.ExitHandler(configure_task(delivery.report(**run, config=config), "report")):
            plan = configure_task(data.plan(**run, config=config, **plan_options), "plan")
            with dsl.If(plan.outputs["Output"] == True, "new-month"):  # noqa: E712
                publish = self.add_feature_tasks(run, plan)
                model_tasks = [
                    configure_task(model_pipeline(**run, name=name, snapshot=publish.output))
                    for name, model_pipeline in self._model_pipelines.items()
                ]
                # KFP substitutes the outputs that a string refers to.
                target_keys = ",".join(str(task.output) for task in model_tasks)
                release = delivery.release(**run, targets=target_keys)
                configure_task(release, "release").after(publish)

    def add_feature_tasks(self, run: dict[str, str], plan: dsl.PipelineTask) -> dsl.PipelineTask:
        """Add the tasks that ingest each region, compute its features and publish them to Feast.

        Args:
            run: The `workspace` and `run_id` arguments that every component takes.
            plan: The task that lists the regions.

        Returns:
            The `publish` task, whose output is the snapshot.
        """
        configure_task = self._configure_task
        embed = None
        with dsl.ParallelFor(plan.outputs["regions"]) as region:
            ingest = configure_task(data.ingest(**run, region=region), "ingest")
            region_inputs = run | {"buildings": ingest.outputs["buildings"]}
            with dsl.ParallelFor(ingest.outputs["Output"]) as group:
                measure = data.measure_group(**region_inputs, group=group)
                configure_task(measure, "features")
            features = data.table_features(**region_inputs, measured=dsl.Collected(measure.output))
            configure_task(features, "features")
            tables = features.outputs["features"]
            if self._embedding_pipeline:
                has_new_images = features.outputs["Output"]
                embed = self._embedding_pipeline(**run, due=has_new_images, tables=tables)
                configure_task(embed)
        view_keys = dsl.Collected(embed.output) if embed else []
        publish = data.publish(**run, regions=dsl.Collected(tables), embedded=view_keys)
        return configure_task(publish, "publish")


def _build_embedding_pipeline(placement: LocalPlacement, use_gpu: bool) -> Any:
    configure_task = placement.configure_task

    @dsl.pipeline
    def pictures(workspace: str, run_id: str, due: bool, tables: Input[Dataset]) -> str:
        """Embed a region's images. A GPU is requested only if an embedding view is missing."""
        inputs = {"workspace": workspace, "run_id": run_id, "tables": tables}
        with dsl.If(due == True, "new-pictures"):  # noqa: E712
            compute_views = configure_task(data.embed(**inputs), "embed", use_gpu)
        with dsl.Else("no-new-pictures"):
            # Listing the stored views needs no more resources than the `decide` step.
            list_views = configure_task(data.embed(**inputs), "decide")
        return dsl.OneOf(compute_views.outputs["Output"], list_views.outputs["Output"])

    return pictures


def _build_model_pipeline(placement: LocalPlacement, use_gpu: bool) -> Any:
    """Branches join on target keys, because the local runner cannot join on an artifact."""
    configure_task = placement.configure_task

    @dsl.pipeline
    def challenge(workspace: str, run_id: str, name: str, snapshot: Input[Dataset]) -> str:
        """Train a challenger. The gate decides whether it or the model in service predicts."""
        inputs = {"workspace": workspace, "run_id": run_id, "name": name, "snapshot": snapshot}
        train = configure_task(models.train(**inputs), "train", use_gpu)
        evaluate = configure_task(models.evaluate(**inputs, model=train.output), "evaluate")
        with dsl.If(evaluate.outputs["Output"] == True, "passed"):  # noqa: E712
            promote = models.promote(**inputs, verdict=evaluate.outputs["verdict"])
            configure_task(promote, "predict")
        with dsl.Else("refused"):
            repredict = configure_task(models.repredict(**inputs), "predict")
        return dsl.OneOf(promote.outputs["Output"], repredict.outputs["Output"])

    @dsl.pipeline
    def refresh(workspace: str, run_id: str, name: str, snapshot: Input[Dataset]) -> str:
        """Compute one model's predictions for the month, and retrain it first if that is due."""
        inputs = {"workspace": workspace, "run_id": run_id, "name": name, "snapshot": snapshot}
        decide = configure_task(models.decide(**inputs), "decide")
        with dsl.If(decide.output == True, "due"):  # noqa: E712
            retrain = configure_task(challenge(**inputs))
        with dsl.Else("not-due"):
            repredict = configure_task(models.repredict(**inputs), "predict")
        return dsl.OneOf(retrain.output, repredict.outputs["Output"])

    return refresh
