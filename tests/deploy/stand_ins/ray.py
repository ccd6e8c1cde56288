"""As much of Ray's Python interface as slurm.sh uses."""

import os
from pathlib import Path
from types import SimpleNamespace

util = SimpleNamespace(get_node_ip_address=lambda: "head-ip")


def init(address, logging_level):
    if address != "head-ip:6379" or not nodes():
        raise ConnectionError(address)


def nodes():
    up = Path(os.environ["STATE"], "nodes").iterdir()
    return [{"Alive": node.read_text().strip() == os.environ["RAY_AUTH_TOKEN"]} for node in up]
