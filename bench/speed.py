"""Times Stagecoach and PyTorch in turn on the same work, with two compute threads each."""

import importlib.metadata
import sys
from functools import partial

from race import COLUMNS, Contender, make_parser, measure_ours, measure_peer, race
from report import Target, print_table, print_targets

PIPELINES = ("gpipe", "1f1b", "interleaved", "zbv")
OTHER_MODES = ("single", "ddp", "fsdp")

# Our --pp 2 over PyTorch's fastest pipeline.
TARGET_RATIOS = {"tiny": 1.5, "small": 1.0}


def main() -> int:
    parser = make_parser("speed", __doc__)
    parser.add_argument(
        "--also", nargs="+", choices=OTHER_MODES, default=[], help="more of PyTorch's modes"
    )
    options = parser.parse_args()
    torch = f"PyTorch {importlib.metadata.version('torch')}"
    rows, targets = [], []
    for workload in options.workloads:
        staged, threaded = (
            Contender(
                f"stagecoach --pp {ranks} --threads {threads}",
                partial(measure_ours, workload, {"pp": ranks, "threads": threads}),
            )
            for ranks, threads in ((2, 1), (1, 2))
        )
        peers = {
            mode: Contender(f"{torch} {mode}", partial(measure_peer, workload, mode))
            for mode in (*PIPELINES, *options.also)
        }
        contenders = [staged, threaded, *peers.values()]
        race(workload, contenders, options.rounds)

        baseline = max(peers[mode].speed() for mode in PIPELINES)
        rows += [[workload, *contender.cells(baseline)] for contender in contenders]
        if wanted := TARGET_RATIOS.get(workload):
            ratio = staged.speed() / baseline
            claim = f"{workload}: {ratio:.2f} times PyTorch's fastest pipeline, of {wanted} wanted"
            targets.append(Target(claim, ratio >= wanted))

    print_table(COLUMNS, rows)
    return print_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
