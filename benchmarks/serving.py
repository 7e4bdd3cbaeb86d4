"""The service beside a plain one, under wrk, on Montpellier.

python -m benchmarks.serving [FOLDER]

FOLDER may hold a finished run of Montpellier.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import plain_service
from benchmarks.towns import get_source_paths, write_config
from tests.commands import serve_workspace, start_client
from urbanlens import api

_SCRIPT = """
local bodies, n = {%s}, 0
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
request = function() n = n %% #bodies + 1; return wrk.format(nil, nil, nil, bodies[n]) end
done = function(all, latency)
  local failed = all.errors.status + all.errors.timeout + all.errors.read
  print("RESULT", all.requests / all.duration * 1e6, latency:percentile(99) / 1e3, failed)
end
"""
_CONNECTIONS, _SECONDS = 8, 8
_TARGETS = {"/v1/live/height": {1: 2, 100: 10}, "/v1/height": {1: 4, 100: 50}}


def measure_throughput(client, route, ids, count, directory):
    """Requests a second, and the 99th percentile in milliseconds."""
    bodies = [{"building_ids": ids[at : at + count]} for at in range(0, len(ids), count)]
    client.post(route, json=bodies[0]).raise_for_status()
    (script := directory / "load.lua").write_text(
        _SCRIPT % ",".join(f"[=[{json.dumps(b)}]=]" for b in bodies)
    )
    options = f"-t1 -c{_CONNECTIONS} -d{_SECONDS}s --timeout 30s -s {script}".split()
    printed = subprocess.check_output(["wrk", *options, f"{client.base_url}{route}"], text=True)
    rate, slow, failed = map(float, re.search("RESULT(.*)", printed)[1].split())
    assert not failed
    return rate, slow


def start_plain_service(directory):
    command = [sys.executable, "-m", "bentoml", "serve", "benchmarks.plain_service:Plain"]
    variables = {"PYTHONPATH": str(Path(__file__).parents[1]), "BENTOML_HOME": str(directory)}
    return start_client([*command, "--host=127.0.0.1"], cwd=directory, env=os.environ | variables)


def main(town=None):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if town is None:
            write_config(town := directory, ["montpellier"])
            api.run(town)
        heights = api.predictions("height", town).sample(3000, random_state=0)
        features = pd.DataFrame(api.features(**get_source_paths("montpellier"))).drop(
            columns="geometry"
        )
        table = heights[["building_id"]].merge(features.drop_duplicates("building_id"))
        trees = int(api.card("height", town).description.split()[0])
        plain_service.prepare_service(directory, table, heights["height_m"], trees)
        ids = list(table["building_id"])
        with start_plain_service(directory) as client:
            peer = {
                count: measure_throughput(client, "/v1/height", ids, count, directory)
                for count in (1, 100)
            }
        with serve_workspace(town) as client:
            ours = {
                (r, n): measure_throughput(client, r, ids, n, directory)
                for r in _TARGETS
                for n in _TARGETS[r]
            }

    print("| Route | Ids | Requests a second | Peer's | Ratio | Target | p99 | Peer's |")
    print("|---" * 8 + "|")
    missed = False
    for (route, count), (rate, slow) in ours.items():
        (their_rate, their_slow), target = peer[count], _TARGETS[route][count]
        missed |= (miss := rate < target * their_rate or slow > their_slow)
        print(
            f"| `{route}` | {count} | {rate:,.0f} | {their_rate:,.0f} | {rate / their_rate:.1f} | "
            f"{target}{', MISSED' * miss} | {slow:,.0f} ms | {their_slow:,.0f} ms |"
        )
    sys.exit(missed)


if __name__ == "__main__":
    main(*sys.argv[1:])
