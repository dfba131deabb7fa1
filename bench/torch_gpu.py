"""PyTorch on a GPU: trains GPT-2 under bf16 autocast with fused AdamW, and prints one JSON line."""

import argparse
import json
import statistics
import time

import torch
from torch import Tensor, nn

from gpu_workload import GPT2, REHEARSAL, draw_tokens
from torch_peer import build_unit, scaled_loss
from workloads import LEARNING_RATE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="compile the model with its loss")
    parser.add_argument("--steps", type=int, help="timed steps")
    parser.add_argument("--rehearse", action="store_true", help="a toy size, on the CPU")
    options = parser.parse_args(namespace=argparse.Namespace(gelu="tanh", tied=True))
    workload, device = (REHEARSAL, "cpu") if options.rehearse else (GPT2, "cuda")

    units = range(len(workload.unit_flops()))
    model = nn.Sequential(*(build_unit(index, workload, options) for index in units))
    model[-1].table = model[0].table
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, fused=True)

    def loss_of(inputs: Tensor, targets: Tensor) -> Tensor:
        return scaled_loss(model(inputs), targets, workload.micro_batches)

    # A rehearsal traces the model, and spares itself the minutes of generating code.
    backend = "aot_eager" if options.rehearse else "inductor"
    forward = torch.compile(loss_of, backend=backend) if options.compile else loss_of
    tokens = torch.tensor(draw_tokens(workload).tolist())
    shape = (workload.micro_batches, workload.micro_batch_size, workload.seq_len)

    # As ours does, a step brings its batch from the host, and waits only to read its loss.
    def step() -> float:
        start = time.perf_counter()
        batch = tokens.to(device)
        total = torch.zeros((), device=device)
        for inputs, targets in zip(batch[:-1].view(shape), batch[1:].view(shape), strict=True):
            with torch.autocast(device, torch.bfloat16):
                loss = forward(inputs.clone(), targets.clone())
            loss.backward()
            total += loss.detach()
        optimizer.step()
        optimizer.zero_grad()
        if not total.isfinite().item():
            raise SystemExit("the loss is not finite")
        return time.perf_counter() - start

    seconds = [
        step() for _ in range(workload.warmup_steps + (options.steps or workload.timed_steps))
    ]
    speed = workload.tokens_per_step / statistics.median(seconds[workload.warmup_steps :])
    peak_bytes = 0 if options.rehearse else torch.cuda.max_memory_allocated()
    print(json.dumps({"tokens_per_s": speed, "peak_bytes": peak_bytes}))


if __name__ == "__main__":
    main()
