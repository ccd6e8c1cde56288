"""Networks that can be sent to actors, or stored, and built again from the bytes alone."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from habitus.core import codec
from habitus.core.registry import Registry
from habitus.core.settings import Settings
from habitus.networks.upgrades import current_spec, with_current_names

NETWORKS = Registry(
    "network",
    {
        "policy": "habitus.networks.policies:Policy",
        "columns": "habitus.networks.columns:Columns",
        "by_task": "habitus.networks.by_task:ByTask",
        "greedy": "habitus.networks.greedy:GreedyPolicy",
        "skilled": "habitus.networks.skills:Skilled",
        "feature_values": "habitus.networks.features:FeatureValues",
        "composer": "habitus.networks.composition:Composer",
        "forward_backward": "habitus.networks.forward_backward:ForwardBackward",
        "planner": "habitus.networks.planner:Planner",
        "reward_encodings": "habitus.networks.reward_encodings:EncodedRewardPolicy",
    },
)
"""A stored policy names its class in this way, so that classes can move."""


class Portable(nn.Module):
    """A network whose constructor needs only its `spec`, and whose state is all tensors."""

    spec_type: ClassVar[type[Settings]]

    def __init__(self, spec: Any) -> None:
        super().__init__()
        self.spec = spec


N = TypeVar("N", bound=Portable)


def serialise(network: Portable, state: Mapping[str, Tensor] | None = None) -> bytes:
    """A snapshot: the network's class, spec and weights, with its normaliser. `state` is a copy of those."""
    return codec.encode(
        {
            "release": 2,
            "kind": NETWORKS.name_of(type(network)),
            "spec": network.spec.model_dump_json(),
            "weights": {name: tensor.numpy(force=True) for name, tensor in (state or network.state_dict()).items()},
        }
    )


def deserialise(snapshot: bytes, base: type[N], reuse: N | None = None) -> N:
    """The network of a snapshot, on the CPU. It is loaded into `reuse` if that has the same shape."""
    stored = codec.decode(snapshot)
    cls = NETWORKS.find(stored["kind"], base)
    old = "release" not in stored
    spec = cls.spec_type.model_validate_json(
        json.dumps(current_spec(json.loads(stored["spec"]))) if old else stored["spec"]
    )
    network = reuse
    if network is None or type(network) is not cls or network.spec != spec:
        with torch.random.fork_rng(devices=[]):
            network = cls(spec).requires_grad_(False).eval()
    weights = with_current_names(network, stored["weights"]) if old else stored["weights"]
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network


class Reloader:
    """Loads later snapshots of one network straight into its memory, without `deserialise`'s checks of each."""

    def __init__(self, network: Portable) -> None:
        self._identity = NETWORKS.name_of(type(network)), network.spec.model_dump_json()
        self._places = {name: tensor.numpy() for name, tensor in network.state_dict().items()}

    def load(self, snapshot: bytes) -> bool:
        """False, with nothing changed, if it is of another network."""
        stored = codec.decode(snapshot)
        if (stored["kind"], stored["spec"]) != self._identity:
            return False
        for name, place in self._places.items():
            place[...] = stored["weights"][name]
        return True


def tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    """The same memory, as tensors."""
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
