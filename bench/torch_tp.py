#!/usr/bin/env python3
"""PyTorch's tensor parallelism on the model of torch_peer.py, with its weights and its tokens.

torch_tp.py --workload small --rows 1 --tied --sequence-parallel
"""

import argparse
import json
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    ParallelStyle,
    RowwiseParallel,
    SequenceParallel,
    loss_parallel,
    parallelize_module,
)

import torch_peer
from torch_peer import Attention, Mlp, Trainer
from workloads import Workload


class Ends(nn.Module):
    """The embedding and the head, as the modules that PyTorch knows how to divide."""

    def __init__(self, first: nn.Module, last: nn.Module) -> None:
        super().__init__()
        table = first.get_parameter("table")
        self.tokens = nn.Embedding(table.shape[0], table.shape[1], _weight=table.detach())
        self.positions = first.get_parameter("positions")
        self.norm = last.get_submodule("norm")
        self.head = nn.Linear(table.shape[1], table.shape[0], bias=False)
        self.head.weight = last.get_parameter("table")


def group_by_rank(attention: Attention, ranks: int) -> None:
    """Put each rank's queries, keys and values side by side."""
    with torch.no_grad():
        for tensor in (attention.qkv.weight, attention.qkv.bias):
            tensor.copy_(tensor.unflatten(0, (3, ranks, -1)).transpose(0, 1).flatten(0, 2).clone())
    attention.heads //= ranks


def divide_block(block: nn.Module, mesh: DeviceMesh, sequence_parallel: bool) -> None:
    between = Shard(1) if sequence_parallel else Replicate()
    if isinstance(block, Attention):
        group_by_rank(block, mesh.size())
    plan: dict[str, ParallelStyle] = {
        "expand" if isinstance(block, Mlp) else "qkv": ColwiseParallel(input_layouts=between),
        "output": RowwiseParallel(output_layouts=between),
    }
    if sequence_parallel:
        plan["norm"] = SequenceParallel(use_local_output=True)
    parallelize_module(block, mesh, plan)


def divide_ends(ends: Ends, mesh: DeviceMesh, sequence_parallel: bool) -> None:
    between = Shard(1) if sequence_parallel else Replicate()
    plan: dict[str, ParallelStyle] = {
        "tokens": RowwiseParallel(input_layouts=Replicate(), output_layouts=between),
        "head": ColwiseParallel(input_layouts=between, use_local_output=False),
    }
    if sequence_parallel:
        plan["norm"] = SequenceParallel(use_local_output=True)
        ends.positions = nn.Parameter(distribute_tensor(ends.positions, mesh, [Shard(0)]))
    parallelize_module(ends, mesh, plan)


def build(_rank: int, workload: Workload, options: argparse.Namespace) -> Trainer:
    count = len(workload.unit_flops())
    first, *blocks, last = (torch_peer.build_unit(i, workload, options) for i in range(count))
    mesh = init_device_mesh("cpu", (options.ranks,))
    ends = Ends(first, last)
    divide_ends(ends, mesh, options.sequence_parallel)
    if options.tied:
        ends.head.weight = ends.tokens.weight
    for block in blocks:
        divide_block(block, mesh, options.sequence_parallel)
        if options.compile:
            block.compile()
    body = nn.Sequential(*blocks)

    def accumulate(tokens: Tensor, targets: Tensor) -> float:
        total = 0.0
        for row, row_targets in zip(tokens.split(1), targets, strict=True):
            positions = ends.positions
            own = positions.to_local() if isinstance(positions, DTensor) else positions
            logits = ends.head(ends.norm(body(ends.tokens(row) + own)))
            with loss_parallel():
                loss = F.cross_entropy(logits.flatten(0, 1), row_targets) / len(tokens)
                loss.backward()
            total += loss.item()
        return total / int(options.ranks)

    return Trainer(dict(enumerate([ends, *blocks])), accumulate)


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sequence-parallel", action="store_true")
    own, others = parser.parse_known_args(arguments)
    options = torch_peer.parse_options(others)
    vars(options).update(vars(own), mode="tp", ranks=2)
    return options


def run(options: argparse.Namespace) -> dict[str, object]:
    work = partial(torch_peer.train, build=build)
    return torch_peer.summarise(options, torch_peer.run_ranks(work, options, distributed=True))


if __name__ == "__main__":
    print(json.dumps(run(parse_options())))
