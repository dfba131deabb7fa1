"""Runs torch_peer.py once for each line of flags on its input, and answers with a line of JSON.

Every run forks ranks of its own. They only share the import of PyTorch, which takes longer than a
short run does.
"""

import importlib
import json
import os
import sys

import torch_peer


def main() -> None:
    importlib.import_module("torch._dynamo")  # as every mode's optimizer would
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answers:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that no rank's words are among them
        for line in sys.stdin:
            summary = torch_peer.run(torch_peer.parse_options(line.split()))
            print(json.dumps(summary), file=answers, flush=True)


if __name__ == "__main__":
    main()
