"""A GPU that is not there: real numbers on the CPU, under CUDA's rules on mixing devices, and a list of the waits.

A tensor is on it if its storage is marked. It knows nothing of real kernels, capture, AOTInductor or NCCL.
"""

import contextlib
import traceback
from collections import Counter
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_GPU = torch.device("cuda", 0)
_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "numpy", "equal", "allclose"}
_SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}
_CHECKED_ON_THE_HOST = {
    f"linalg_{name}" for name in ("solve", "inv", "cholesky", "lstsq", "eigh", "svd", "svdvals", "pinv")
}
_INDEXING = {"__getitem__", "__setitem__", "index_put_", "index_put"}
_ACROSS = {"copy_", "_foreach_copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}


def _is_there(tensor):
    return getattr(tensor.untyped_storage(), "pretend", False)


def _names_it(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == "cuda"


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits, self.operations = Counter(), 0
        """The former by the file and the function that waited for the device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__" and (attribute := function.__self__.__name__) != "grad":
            answers = {"device": _GPU, "is_cuda": True, "is_cpu": False}
            return answers[attribute] if attribute in answers and _is_there(args[0]) else function(*args)
        if name in ("to", "cpu", "cuda", "pin_memory"):
            return self._move(name, args, kwargs)
        if function in (torch.device, torch._C._nn._parse_to):
            return function(*args, **kwargs)
        tensors = [
            leaf
            for leaf in tree_leaves(args[0] if name == "__deepcopy__" else (args, kwargs))
            if isinstance(leaf, Tensor)
        ]
        there = [*map(_is_there, tensors)]
        lands = any(there) if kwargs.get("device") is None else _names_it(kwargs["device"])
        if any(there):
            self._check(name, args, kwargs, tensors, there)
        if lands and name in ("tensor", "as_tensor", "new_tensor") and not (isinstance(args[-1], Tensor) and there[-1]):
            self._wait()
            args = (*args[:-1], args[-1].copy()) if hasattr(args[-1], "__array_interface__") else args
            args = (*args[:-1], args[-1].clone()) if isinstance(args[-1], Tensor) else args
        if (generator := kwargs.get("generator")) and getattr(generator, "pretend", False) != lands:
            raise RuntimeError(f"{name} has a generator of another device")
        result = function(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        if lands and name not in _ACROSS:
            self.operations += 1
            for tensor in (leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
                tensor.untyped_storage().pretend = True
        return result

    def _check(self, name, args, kwargs, tensors, there):
        if name == "__array__" or (name == "numpy" and not kwargs.get("force")):
            raise TypeError("can't convert a cuda tensor to numpy")
        masked = name == "__getitem__" and any(tensor.dtype == torch.bool for tensor in tensors[1:])
        unsized = name == "repeat_interleave" and len(tensors) > 1 and "output_size" not in kwargs
        if masked or unsized or name in _READS | _SIZED_BY_VALUES | _CHECKED_ON_THE_HOST:
            self._wait()
        on_host = [tensor for tensor, its in zip(tensors, there, strict=True) if not its and tensor.dim()]
        in_place = name.endswith("_") and not name.endswith("__") and not there[0]
        if name in _INDEXING and there[0] and all(not tensor.is_floating_point() for tensor in on_host):
            indices = args[1] if isinstance(args[1], tuple) else (args[1],)
            if on_host or any(isinstance(index, list) for index in indices):
                self._wait()
        elif name in ("copy_", "_foreach_copy_") and not all(there):
            self._wait()
        elif (on_host or in_place) and name not in _ACROSS:
            raise RuntimeError(f"expected all tensors of {name} to be on one device, but found cuda:0 and cpu")

    def _move(self, name, args, kwargs):
        tensor, *rest = args
        if name == "pin_memory":
            return tensor.clone()
        copy, was = kwargs.pop("copy", False), _is_there(tensor)
        device, dtype, queued, _ = torch._C._nn._parse_to(*(rest if name == "to" else [name]), **kwargs)
        goes = _is_there(rest[0]) if rest and isinstance(rest[0], Tensor) else _names_it(device) if device else was
        if goes != was and not queued:
            self._wait()
        moved = tensor.to(dtype or tensor.dtype, copy=copy or goes != was)
        moved.untyped_storage().pretend = goes
        return moved

    def _wait(self):
        ours = [frame for frame in traceback.extract_stack() if "/habitus/" in frame.filename]
        if any(frame.name == "learn" for frame in ours):
            self.waits[f"{Path(ours[-1].filename).stem}.{ours[-1].name}"] += 1


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.pretend = _names_it(device)
        return generator

    def __init__(self, device="cpu"):
        super().__init__()


@contextlib.contextmanager
def pretend_gpu():
    """Only the waits within `Agent.learn` are listed."""
    fork, gpu = torch.random.fork_rng, PretendGpu()
    cuda = {"device_count": lambda: 1, "is_bf16_supported": lambda **_: True, "current_stream": mock.Mock()}
    with (
        mock.patch.multiple(torch.cuda, get_device_name=lambda index: "a pretend GPU", **cuda),
        mock.patch("torch.Generator", _Generator),
        mock.patch("torch.random.fork_rng", lambda devices, enabled=True: fork([], enabled)),
        mock.patch("torch.autocast", lambda _, *given, cast=torch.autocast, **named: cast("cpu", *given, **named)),
        mock.patch("habitus.learners.engine.gpu.survey", lambda: [2**34]),
        gpu,
    ):
        yield gpu
