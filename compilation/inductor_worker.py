"""The process that `inductor.Compilation` starts: gives one recorded update to AOTInductor."""

import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import torch
from torch import Tensor
from torch._inductor import inductor_prims
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import cpp_extension

from habitus.compilation.recorder import define

aten = torch.ops.aten

_OPTIONS = {
    "aot_inductor.compile_wrapper_opt_level": "O0",  # It only calls the kernels.
    "cpp.enable_floating_point_contract_flag": "fast",
    "memory_planning": True,
}


def _adam(
    *lists: list[Tensor],
    decoupled: bool,
    lr: float | Tensor,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    found_inf: Tensor,
    grad_scale: Tensor | None = None,
    **_: Any,
) -> None:
    """What `Optimiser` asks of the fused kernel, in operations that the compiler can merge with their neighbours."""
    weights, gradients, means, squares, _unused, (steps, *_same) = lists
    corrections = torch.stack([lr / (1 - beta1**steps), (1 - beta2**steps).rsqrt()])
    # This stores them. The compiler would work both out again for each weight.
    size, scale = inductor_prims.force_stride_order(corrections, [1])
    skip = found_inf > 0
    gradients = gradients if grad_scale is None else [gradient / grad_scale for gradient in gradients]
    for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
        start = weight * (1 - lr * weight_decay) if weight_decay and decoupled else weight
        if weight_decay and not decoupled:
            gradient = gradient + weight_decay * weight
        new_mean, new_square = beta1 * mean + (1 - beta1) * gradient, beta2 * square + (1 - beta2) * gradient.square()
        weight.copy_(torch.where(skip, weight, start - size * new_mean / (new_square.sqrt() * scale + eps)))
        mean.copy_(torch.where(skip, mean, new_mean))
        square.copy_(torch.where(skip, square, new_square))


def _lerp(targets: list[Tensor], ends: list[Tensor], rate: float) -> None:
    for target, end in zip(targets, ends, strict=True):
        target.add_((end - target) * rate)


def _product(left: Tensor, right: Tensor) -> Any:
    """A product with a side of 1, such as a critic's head, is cheaper merged into a loop than as a call of BLAS."""
    if left.shape[-1] == 1:
        return left * right
    if left.shape[-2] == 1 or right.shape[-1] == 1:
        return (left.unsqueeze(-1) * right.unsqueeze(-3)).sum(-2)
    return NotImplemented


def _layer_norm(rows: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    """In two passes. For rows as short as these, Welford's one pass takes several times as long."""
    if len(shape) > 1 or weight is not None or bias is not None:
        return NotImplemented
    mean = rows.float().mean(-1, keepdim=True)
    scale = ((rows - mean).square().mean(-1, keepdim=True) + eps).rsqrt()
    return ((rows - mean) * scale).to(rows.dtype), mean, scale


_REWRITES: dict[Any, Any] = {
    **dict.fromkeys([aten._fused_adam_.default, aten._fused_adam_.tensor_lr], partial(_adam, decoupled=False)),
    **dict.fromkeys([aten._fused_adamw_.default, aten._fused_adamw_.tensor_lr], partial(_adam, decoupled=True)),
    aten._foreach_lerp_.Scalar: _lerp,
    aten.baddbmm.default: lambda bias, left, right: left.bmm(right) + bias,
    aten.addmm.default: lambda bias, left, right: left.mm(right) + bias,
    aten.bmm.default: _product,
    aten.native_layer_norm.default: _layer_norm,
}


def traced(source: str, inputs: Sequence[Tensor]) -> torch.fx.GraphModule:
    """The update that is given to the compiler."""
    update = define(source, inductor_prims.force_stride_order)
    graph: torch.fx.GraphModule = make_fx(update, _REWRITES, tracing_mode="fake")(*inputs)
    return graph


def _compile(job: dict[str, Any], scratch: Path) -> Path:
    inputs = tuple(
        torch.empty_strided(shape, stride, dtype=getattr(torch, dtype), device=device)
        for shape, stride, dtype, device in job["inputs"]
    )
    if inputs[0].is_cuda and not cpp_extension.CUDA_HOME:
        raise RuntimeError("compiling for a GPU needs the CUDA toolkit, and there is only a driver")
    graph = traced(job["source"], inputs)
    package = torch._inductor.aoti_compile_and_package(
        torch.export.export(graph, inputs),
        package_path=str(scratch / "update.pt2"),
        inductor_configs=dict(_OPTIONS),
    )
    return Path(package)


def _end_with_parent(scratch: Path) -> None:
    os.read(0, 1)  # It returns when the parent closes the pipe, or dies.
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # The group is this process and its compilers.


def main(package: Path) -> None:
    job, failure = json.loads(sys.stdin.readline()), package.with_suffix(".failed")
    package.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=package.parent, prefix=".") as scratch:
        threading.Thread(target=_end_with_parent, args=[Path(scratch)], daemon=True).start()
        with filelock.FileLock(package.with_suffix(".lock")):
            # Those who waited for a compilation that failed need not each fail in turn. A later one tries again.
            if failure.exists() and failure.stat().st_mtime > job["asked_at"]:
                sys.exit(failure.read_text(encoding="utf-8"))
            try:
                if not package.exists():
                    _compile(job, Path(scratch)).rename(package)
            except Exception as error:
                failure.write_text(_summary(error), encoding="utf-8")
                raise


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception as error:
        sys.exit(_summary(error))
