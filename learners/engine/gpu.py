"""Whether torch can use a GPU. It counts every one that the driver lists, even if it has no kernels for it.

Run as a program, this tries as many GPUs as its argument says, and prints what it found.
"""

import json
import subprocess
import sys

import torch

from habitus.core.errors import RunError

REMEDY = "Install a torch that is built for this GPU and its driver, or set learners.device=cpu."


def try_gpu(index: int = 0) -> None:
    """Runs one small kernel. That starts CUDA, which a process that is forked from this one cannot then use."""
    try:
        torch.ones(2, device=torch.device("cuda", index)).sum().item()
    except Exception as error:  # Torch raises anything from AssertionError to its own DeferredCudaCallError.
        raise RunError(f"torch cannot use the GPU ({_first_line(str(error))}).") from None


def survey() -> list[int | str]:
    """For each visible GPU, its free bytes, or why it cannot be used. Another process looks, so CUDA is not started."""
    if not (count := torch.cuda.device_count()):
        return []
    ended = subprocess.run([sys.executable, "-P", "-m", __name__, str(count)], capture_output=True, text=True)
    if ended.returncode:
        return [f"torch cannot use the GPU (a trial of it ended with status {ended.returncode})."] * count
    found: list[int | str] = json.loads(ended.stdout.splitlines()[-1])
    return found


def _look(index: int) -> int | str:
    try:
        try_gpu(index)
    except RunError as error:
        return str(error)
    return torch.cuda.mem_get_info(index)[0]


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].rstrip(".")


if __name__ == "__main__":
    print(json.dumps([_look(index) for index in range(int(sys.argv[1]))]))
