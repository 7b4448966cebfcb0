#!/usr/bin/env python3
"""Runs a script of peers/ in rounds, so that it can take turns with tide.

    rounds.py SECONDS SCRIPT [ARGUMENT...]

The script sets one workload up as it always does. Its measurement is then printed as a line of JSON,
and is made again for each line of standard input. start_mb is the process's size after its imports.
"""

import json
import resource
import runpy
import sys
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
sys.dont_write_bytecode = True
sys.path.insert(0, str(PEERS))

import torch_bench  # noqa: E402


def main() -> None:
    _, seconds, script, *arguments = sys.argv
    start_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    measure = torch_bench.measure

    def measure_in_rounds(bench: torch_bench.Bench, step: torch_bench.Step, _seconds: float) -> None:
        while True:
            figures = measure(bench, step, float(seconds))
            print(json.dumps({**figures, "start_mb": 0 if bench.gpu else start_mb}), flush=True)
            if not sys.stdin.readline():
                sys.exit()

    torch_bench.measure = measure_in_rounds
    sys.argv = [script, *arguments]
    if script == "torch_bench.py":
        torch_bench.main()
    else:
        runpy.run_path(str(PEERS / script), run_name="__main__")


if __name__ == "__main__":
    main()
