"""Records what an environment draws."""

import io
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import av
import gymnasium
import numpy as np

from habitus.core.errors import InputError
from habitus.core.spaces import as_array
from habitus.tasks.config import TaskConfig
from habitus.tasks.faults import Attempt, explain
from habitus.tasks.generators import Streams
from habitus.tasks.habits import remedy
from habitus.tasks.outcomes import snapshot
from habitus.tasks.sketches import Sketched
from habitus.tasks.task import Task, find_task

_FORMATS: dict[str, tuple[Literal["h264", "gif"], str]] = {"mp4": ("h264", "yuv420p"), "gif": ("gif", "rgb8")}
"""The codec and its pixel format."""
_USUAL_RATE = 30
_SKETCHED = "gym/habitus/", "gym/habitus.tasks:", "metaworld/"


class Video:
    """Episodes one after another, each at its own speed, and at the size of the first."""

    def __init__(self, path: Path) -> None:
        if (kind := path.suffix[1:].lower()) not in _FORMATS:
            raise InputError(f"a video's name should end in .mp4 or .gif, and {path} does not.")
        self._file, self._seconds = io.BytesIO(), 0.0
        self._container = av.open(self._file, "w", format=kind)
        codec, pixels = _FORMATS[kind]
        self._stream = self._container.add_stream(codec, rate=_USUAL_RATE)
        self._stream.pix_fmt, self._stream.codec_context.time_base = pixels, Fraction(1, 1000)

    def filmed(self, task: Task, config: TaskConfig) -> Task:
        """The task, with all its steps added to this video."""
        with Attempt() as attempt:
            if config.id.lower().startswith(_SKETCHED):
                drawn = replace(task, make=lambda: Sketched(task.make()))
            else:
                drawn = find_task(config.model_copy(update={"kwargs": {**config.kwargs, "render_mode": "rgb_array"}}))
            with Streams(0), drawn.start(0) as env:
                env.reset(seed=0)
                if as_array(env.render()).ndim != 3:
                    raise ValueError("its render() gives no image")
        if attempt.error is not None:
            fault = explain(attempt.error)
            raise InputError(
                f"{config.name} cannot be filmed with render_mode=rgb_array ({fault}).{remedy(fault)}"
            ) from attempt.error
        return replace(task, make=lambda: _Filmed(drawn.make(), self))

    def add(self, image: np.ndarray, seconds: float) -> None:
        if not self._seconds:  # H.264 wants even sides.
            self._stream.height, self._stream.width = (side + side % 2 for side in image.shape[:2])
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image, np.uint8), format="rgb24")
        frame.pts, frame.time_base = round(1000 * self._seconds), Fraction(1, 1000)
        self._container.mux(self._stream.encode(frame))
        self._seconds += max(seconds, 0.01)  # The shortest that a GIF can show.

    def finish(self) -> bytes:
        self._container.mux(self._stream.encode())
        self._container.close()
        return self._file.getvalue()


class _Filmed(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, video: Video) -> None:
        super().__init__(env)
        self._video = video

    def step(self, action: Any) -> Any:
        outcome = snapshot(self.env.step(action))  # Drawing may use the observation's buffer.
        self._video.add(as_array(self.env.render()), 1 / (self.metadata.get("render_fps") or _USUAL_RATE))
        return outcome
