"""Finish a run, also a failed one: record its outcome, call the webhook, and write its report."""

from pathlib import Path

from urbanlens.config import Config
from urbanlens.context import record_step
from urbanlens.lifecycle.outcome import finish_run
from urbanlens.workspace.files import replace_atomically


def write_report(workspace: str, run_id: str, config: str) -> Path:
    """Record the run's outcome, and write its report and the workspace's history page.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        config: The config as JSON. It is passed because a failed run may have no stored plan.

    Returns:
        The path of the HTML report.
    """
    with record_step(workspace, run_id, "report") as step:
        webhook_status = finish_run(step.run, Config.model_validate_json(config))
        from urbanlens.reports.history import render_history
        from urbanlens.reports.page import render_run_report

        with replace_atomically(step.run.report) as temporary_path:
            temporary_path.write_text(render_run_report(step.run), encoding="utf-8")
        with replace_atomically(step.workspace.root / "history.html") as temporary_path:
            temporary_path.write_text(render_history(step.workspace), encoding="utf-8")
        step.finish("; ".join(filter(None, ["written", webhook_status])))
        return step.run.report
