import json
import re
import subprocess
from pathlib import Path

import yaml

from tests.programs import find_program
from urbanlens.reports.metrics import METRIC_DESCRIPTIONS

FOLDER = Path("k8s/base/monitoring").absolute()
RULES = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]
START, UNFINISHED = "urbanlens_last_run_start_timestamp_seconds", "urbanlens_last_run_unfinished"
WELL = {START: 0, UNFINISHED: 0, "urbanlens_release_held": 0}

# What the service reports, after how many hours, and the alerts that must then be firing.
CASES = [
    (WELL | {'urbanlens_last_run_status{status="failed"}': 0, "urbanlens_drifted": 0}, 31 * 24, []),
    (WELL, 34 * 24, ["RunMissed"]),
    (WELL | {UNFINISHED: 1}, 5, []),
    (WELL | {UNFINISHED: 1}, 25, ["RunStuck"]),
    (WELL | {'urbanlens_last_run_status{status="failed"}': 1}, 1, ["RunFailed"]),
    (WELL | {'urbanlens_last_run_status{status="stopped"}': 1}, 1, ["ReleaseStopped"]),
    (WELL | {'urbanlens_last_run_refused{target="height"}': 1}, 1, ["ModelRefused"]),
    (WELL | {'urbanlens_last_run_status{status="held"}': 1}, 1, []),
    (
        WELL | {'urbanlens_last_run_status{status="held"}': 1, "urbanlens_release_held": 1},
        1,
        ["ReleaseHeld"],
    ),
    (WELL | {"urbanlens_source_stale": 1, "urbanlens_drifted": 1}, 1, ["DataStale", "Drift"]),
    (WELL | {"urbanlens_predictions_stale": 1}, 1, ["PredictionsStale"]),
    (WELL | {"urbanlens_release_damaged_files": 2}, 1, ["ReleaseDamaged"]),
    ({}, 1, ["MetricsAbsent"]),
]


def test_alerts_for_each_state_fire_as_expected(tmp_path):
    tests = [
        {
            "interval": "5m",
            "input_series": [
                {"series": s, "values": f"{v}+0x{12 * hours}"} for s, v in series.items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": f"{hours}h",
                    "exp_samples": [
                        {"labels": f'{{alertname="Urbanlens{a}"}}', "value": 1} for a in alerts
                    ],
                }
            ],
        }
        for series, hours, alerts in CASES
    ]
    suite = {
        "rule_files": [str(FOLDER / "alerts.yaml")],
        "evaluation_interval": "20m",
        "tests": tests,
    }
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(suite))
    subprocess.run([find_program("promtool"), "test", "rules", tmp_path / "tests.yaml"], check=True)
    assert {f"Urbanlens{a}" for *_, alerts in CASES for a in alerts} == {r["alert"] for r in RULES}


def test_runbook_has_an_entry_for_each_alert():
    entries = re.findall(r"^## (\w+)", Path("docs/runbook.md").read_text(), re.M)
    assert entries == [rule["alert"] for rule in RULES]


def test_dashboard_and_alerts_query_only_existing_metrics(tmp_path):
    panels = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"panel{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "r.yaml").write_text(yaml.safe_dump({"groups": [{"name": "a", "rules": rules}]}))
    subprocess.run([find_program("promtool"), "check", "rules", tmp_path / "r.yaml"], check=True)
    queried_metrics = set(
        re.findall(r"urbanlens_(\w+)", " ".join(queries + [r["expr"] for r in RULES]))
    )
    assert queried_metrics - METRIC_DESCRIPTIONS.keys() == {
        "request_seconds_count",
        "request_seconds_bucket",
    }
