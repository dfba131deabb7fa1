"""Runs a peer once for each JSON list of flags on its input, and answers with a line of JSON.

    peer_server.py torch_peer|trl_peer|tasks_peer

Every run forks ranks of its own. They only share the peer's imports, which take longer than a short
run does.
"""

import importlib
import json
import os
import sys


def main() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answers:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that no rank's words are among them
        peer = importlib.import_module(sys.argv[1])
        importlib.import_module("torch._dynamo")  # as every mode's optimizer would
        for line in sys.stdin:
            summary = peer.run(peer.parse_options(json.loads(line)))
            print(json.dumps(summary), file=answers, flush=True)


if __name__ == "__main__":
    main()
