"""The learners of a run as one `torch.distributed` group. A lone learner needs no network."""

import os
import socket
from datetime import timedelta

import psutil
import torch
from torch import Tensor, distributed

from habitus.core.errors import PeerLostError, RunError
from habitus.learners.engine import gpu


class Group:
    def __init__(self, rank: int = 0, size: int = 1, device: str = "cpu") -> None:
        self.rank, self.size, self.device = rank, size, torch.device(device)
        self._store: distributed.TCPStore | None = None
        if self.device.type == "cuda":
            try:
                gpu.try_gpu()
            except RunError as error:
                raise RunError(f"{error} {gpu.REMEDY}") from None
            torch.backends.cudnn.allow_tf32 = False  # Otherwise float32 convolutions keep only 10 bits.

    def listen(self, address: str) -> tuple[str, int]:
        """Opens the meeting point, on rank 0. Left to itself, the store would listen on every interface."""
        listener = socket.create_server((address, 0), family=_family(address))
        port = listener.getsockname()[1]
        self._store = distributed.TCPStore(
            address, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        return address, port

    def join(self, address: str, meeting_point: tuple[str, int], timeout: float) -> None:
        """Waits for every rank. `address` is this node's own."""
        # Gloo would take the address that the host's name resolves to, which other nodes may not reach.
        # NCCL would take any interface but loopback, even on a private instance. Its `=` means this name exactly.
        for interface, entries in psutil.net_if_addrs().items():
            if any(entry.address == address for entry in entries):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
                os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
        patience = timedelta(seconds=timeout)
        distributed.init_process_group(
            "nccl" if self.device.type == "cuda" else "gloo",
            store=self._store or distributed.TCPStore(*meeting_point, timeout=patience),
            rank=self.rank,
            world_size=self.size,
            timeout=patience,
        )

    def mean(self, tensors: list[Tensor]) -> list[Tensor]:
        """Each tensor's mean over the learners, in one exchange. Every exchange goes through here."""
        if self.size == 1:
            return tensors
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        try:
            distributed.all_reduce(flat)
        except RuntimeError as error:
            raise PeerLostError(f"another learner stopped answering ({error})") from None
        parts = flat.div_(self.size).split([tensor.numel() for tensor in tensors])
        return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]

    def gather(self, tensor: Tensor) -> Tensor:
        """Every learner's tensor, stacked by rank."""
        stacked = tensor.new_zeros(self.size, *tensor.shape)
        stacked[self.rank] = tensor * self.size
        return self.mean([stacked])[0]

    def of_first(self, tensor: Tensor) -> Tensor:
        """The tensor that rank 0 has."""
        return self.mean([tensor * (0 if self.rank else self.size)])[0]

    def all(self, condition: bool) -> bool:
        """Whether `condition` holds on every learner."""
        if self.size == 1:
            return condition
        return not self.mean([torch.tensor(float(not condition), device=self.device)])[0].item()


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
