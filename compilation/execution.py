"""How a learner goes about its updates. It makes the same number of the same updates with any of these."""

from dataclasses import dataclass
from typing import Literal

import torch


@dataclass(frozen=True)
class Execution:
    threads: int = 1
    block: int = 32
    """The most updates in one call."""
    prefetch: bool = True
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    """Of hidden layers. auto: bfloat16 if the device has instructions for it."""
    compile: bool = False
    wait_for_compiler: bool = False
    """If not, a GPU's updates go on while their code is compiled. That can take many minutes, so no run waits."""
    cuda_graphs: bool = False
    host_noise: bool = False
    """Whether a GPU takes the noise that a CPU would draw, so that their updates can be compared."""
    late_reports: bool = False
    """Whether a block's figures and weights are reported with the next, so that a GPU always has work queued."""


def has_bfloat16(device: torch.device) -> bool:
    """Without instructions for it, bfloat16 is emulated, and tens of times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def working_precision(execution: Execution, device: torch.device) -> torch.dtype:
    half = has_bfloat16(device) if execution.precision == "auto" else execution.precision == "bfloat16"
    return torch.bfloat16 if half else torch.float32
