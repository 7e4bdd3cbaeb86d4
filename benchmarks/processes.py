"""The time and the memory of a command."""

import subprocess
import time
from contextlib import suppress

import psutil


def measure_process_tree(command, watch=lambda size: None, **options):
    """Seconds, and the peak of all its processes together, counting shared pages once."""
    began, peak = time.perf_counter(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        while process.returncode is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                watch(size := sum(member.memory_full_info().pss for member in family))
                peak = max(peak, size)
            with suppress(psutil.TimeoutExpired):
                process.wait(min(0.05 + (time.perf_counter() - began) / 20, 1))
    assert process.returncode == 0, command
    return time.perf_counter() - began, peak
