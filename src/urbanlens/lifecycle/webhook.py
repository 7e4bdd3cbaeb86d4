"""Notify an operator that a run failed, was stopped, or had a challenger refused."""

import html
import logging
import os
from collections.abc import Mapping

from urbanlens.config import Config
from urbanlens.config.alerts import WEBHOOK_VARIABLE
from urbanlens.config.secrets import expand_references
from urbanlens.errors import InputError
from urbanlens.redaction import redact_log_record, redact_secrets, register_secrets
from urbanlens.workspace.runs import Outcome


def send_notification(config: Config, run_id: str, outcome: Outcome) -> str:
    """Post a run's outcome to the configured webhook, if it has an error or a refusal.

    Args:
        config: The loaded config.
        run_id: The id of the run.
        outcome: The outcome of the run.

    Returns:
        The status of the call; empty if none was made. It never contains the URL, which is a
        secret.
    """
    url = os.getenv(WEBHOOK_VARIABLE, "").strip() or config.alerts.webhook
    if not url or not (outcome.error or outcome.refusals or outcome.status == "refused"):
        return ""
    import httpx

    if outcome.error:
        outcome = outcome.model_copy(update={"error": redact_secrets(outcome.error)})
    refusal_messages = [
        f"The gate refused {name}: {reasons[0]}" for name, reasons in outcome.refusals.items()
    ]
    sentences = [f"urbanlens run {run_id}: {outcome.status}.", outcome.error, *refusal_messages]
    text = " ".join(filter(None, sentences))
    # Chat services display `text`, and parse angle brackets as a link or a mention.
    body = {"text": html.escape(text, quote=False), "run": run_id}
    body |= outcome.model_dump(mode="json", include={"status", "release", "error", "refusals"})
    try:
        _post_json(expand_references(url), body)
    except InputError as error:
        return f"the webhook FAILED ({error})"
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return f"the webhook FAILED ({type(error).__name__})"
    return "the webhook was called"


def _post_json(url: str, body: Mapping[str, object]) -> None:
    import httpx
    from tenacity import Retrying, stop_after_attempt, wait_fixed

    # httpx logs each request's URL, normalised, at the level that KFP's executor prints.
    register_secrets([url, str(httpx.URL(url))])
    logging.getLogger("httpx").addFilter(redact_log_record)
    retrying = Retrying(stop=stop_after_attempt(3), wait=wait_fixed(1), reraise=True)
    retrying(lambda: httpx.post(url, json=body, timeout=10).raise_for_status())
