from .admin import accept, card, history, metrics, prune, report, resume, rollback
from .cluster import compile, doctor, list_secret_keys, schedule, submit, upload  # noqa: A004
from .errors import InputError, UrbanlensError
from .exports import export, predictions
from .form import features, write_features
from .operations import experiment, run, serve, status
from .photos import fetch_photos
from .scaffolding import demo, init
from .validation import validate

__all__ = [
    "InputError",
    "UrbanlensError",
    "accept",
    "card",
    "compile",
    "demo",
    "doctor",
    "experiment",
    "export",
    "features",
    "fetch_photos",
    "history",
    "init",
    "list_secret_keys",
    "metrics",
    "predictions",
    "prune",
    "report",
    "resume",
    "rollback",
    "run",
    "schedule",
    "serve",
    "status",
    "submit",
    "upload",
    "validate",
    "write_features",
]
