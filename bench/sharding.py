"""Times --dp 2 and PyTorch's FSDP2 in turn on the same work, with two ranks of one thread each."""

import importlib.metadata
import sys
from functools import partial

from race import COLUMNS, Contender, make_parser, measure_ours, measure_peer, run_round
from report import Target, print_table, print_targets
from workloads import WORKLOADS

# The peer's flags that gather and reduce as often as each of our strategies does.
PEER_FLAGS = {"grad-op": [], "full": ["--reshard"]}

TARGET_RATIOS = {"tiny": 2.0, "small": 1.2}


def pair_up(workload: str, strategy: str) -> list[Contender]:
    torch = f"PyTorch {importlib.metadata.version('torch')}"
    sizes, flags = WORKLOADS[workload], PEER_FLAGS[strategy]
    layout = {"dp": 2, "threads": 1, "shard": strategy}
    return [
        Contender(f"stagecoach --dp 2 --shard {strategy}", partial(measure_ours, sizes, layout)),
        Contender(
            " ".join([torch, "fsdp", *flags]),
            partial(measure_peer, workload, sizes, "fsdp", *flags),
        ),
    ]


def main() -> int:
    parser = make_parser("sharding", __doc__, list(TARGET_RATIOS))
    parser.add_argument("--strategies", nargs="+", choices=PEER_FLAGS, default=list(PEER_FLAGS))
    options = parser.parse_args()
    rows, targets = [], []
    for workload in options.workloads:
        for strategy in options.strategies:
            ours, peer = contenders = pair_up(workload, strategy)
            for index in range(options.rounds):
                run_round(workload, contenders, index)
            rows += [[workload, *contender.cells(peer.speed())] for contender in contenders]
            if wanted := TARGET_RATIOS.get(workload):
                ratio = ours.speed() / peer.speed()
                claim = f"{workload}, {strategy}: {ratio:.2f} times FSDP2, of {wanted} wanted"
                targets.append(Target(claim, ratio >= wanted))

    print_table(COLUMNS, rows)
    return print_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
