"""Pictures of the tasks that do not draw themselves, for videos."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from PIL import Image, ImageDraw

from habitus.tabular import Grid

_SIDE, _CAPTION = 320, 24
_COLOURS = {"#": "#444444", "G": "#009E73", "@": "#D55E00", "O": "#0072B2"}
"""A wall, a goal, the agent and an object. Any other cell is free."""


class Sketched(gymnasium.Wrapper):
    """Draws the map of characters that the environment's `scene()` gives, or else the observation."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._seen, info = self.env.reset(seed=seed, options=options)
        self._caption, self._total = "", 0.0
        return self._seen, info

    def step(self, action: Any) -> Any:
        self._seen, reward, *rest = self.env.step(action)
        self._total += float(reward)
        self._caption = (
            f"action {np.round(np.asarray(action, float), 1)}   reward {float(reward):.3g}   return {self._total:.3g}"
        )
        return self._seen, reward, *rest

    def render(self) -> Any:
        picture = Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
        pen = ImageDraw.Draw(picture)
        if (scene := self._scene()) is not None:
            _draw_map(pen, scene)
        else:
            _draw_numbers(pen, self._seen)
        pen.text((4, _SIDE + 6), self._caption, "black")
        return np.asarray(picture)

    def _scene(self) -> np.ndarray | None:
        base: Any = self.unwrapped
        if hasattr(base, "scene"):
            return np.asarray(base.scene())
        if isinstance(grid := getattr(base, "mdp", None), Grid):
            scene = np.where(grid.map == "#", "#", ".")
            scene[grid.map != "#"] = np.where(grid.cell_rewards > 0, "G", ".")
            scene[grid.cells[self._seen]] = "@"
            return scene
        if isinstance(space := base.observation_space, gymnasium.spaces.Discrete):
            return np.where(np.arange(space.n) == self._seen, "@", ".")[None]
        return None


def plotted(points: Mapping[str, Any], cells: int = 41) -> np.ndarray:
    """A scene with each character at its (x, y), which are from -1 to 1."""
    scene = np.full((cells, cells), ".")
    for character, point in points.items():
        column, row = np.round((np.clip(point, -1, 1) + 1) / 2 * (cells - 1)).astype(int)
        scene[cells - 1 - row, column] = character
    return scene


def _draw_map(pen: ImageDraw.ImageDraw, scene: np.ndarray) -> None:
    cell = _SIDE / max(scene.shape)
    top = (_SIDE - cell * len(scene)) / 2
    for (row, column), character in np.ndenumerate(scene):
        corners = column * cell, top + row * cell, (column + 1) * cell, top + (row + 1) * cell
        pen.rectangle(corners, _COLOURS.get(character, "#f2f2f2"), "white" if cell > 12 else None)


def _draw_numbers(pen: ImageDraw.ImageDraw, observation: Mapping[str, Any]) -> None:
    """A row of bars for each part."""
    height = _SIDE / len(observation)
    for row, (name, part) in enumerate(observation.items()):
        middle, width = (row + 0.5) * height, min(40, 0.7 * _SIDE / np.size(part))
        pen.text((4, middle - 5), name, "black")
        for at, value in enumerate(np.tanh(np.ravel(part)).tolist()):
            left, ends = 0.3 * _SIDE + at * width, sorted([middle, middle - 0.45 * height * value])
            pen.rectangle((left, ends[0], left + 0.8 * width, ends[1]), _COLOURS["O" if value >= 0 else "@"])
