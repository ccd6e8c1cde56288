"""The random changes to images of RAD (Laskin et al., 2020), in the sizes of Raileanu et al. (2021).

Each takes [images, frames, channels, height, width] in [0, 1], and `DRAWS` uniform numbers for each image. All of an
image's frames change alike.
"""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Augmentation = Literal["crop", "greyscale", "cutout", "colour_cutout", "flip", "rotate", "convolve", "jitter"]
DRAWS = 81
_SHIFT, _BOX, _JITTER = 12 / 64, (10 / 64, 30 / 64), 0.4
_LUMINANCE = 0.2989, 0.587, 0.114


def crop(images: Tensor, draws: Tensor) -> Tensor:
    """Pads with black, and cuts out a window of the old size."""
    for axis, draw in (-2, draws[:, 0]), (-1, draws[:, 1]):
        size = images.shape[axis]
        most = math.ceil(_SHIFT * size)
        source = _along(images, axis) + _each((draw * (2 * most + 1)).floor().clamp(max=2 * most).long() - most)
        images = images.gather(axis, source.clamp(0, size - 1).expand_as(images)) * ((source >= 0) & (source < size))
    return images


def greyscale(images: Tensor, draws: Tensor) -> Tensor:
    channels = images.split(1, dim=2)
    weights = _LUMINANCE if len(channels) == 3 else [1 / len(channels)] * len(channels)
    return torch.stack([weight * its for weight, its in zip(weights, channels, strict=True)]).sum(0).expand_as(images)


def cutout(images: Tensor, draws: Tensor) -> Tensor:
    return images * ~_box(images, draws)


def colour_cutout(images: Tensor, draws: Tensor) -> Tensor:
    colour = draws[:, 4 + torch.arange(images.shape[2], device=images.device) % 3]
    return torch.where(_box(images, draws), colour[:, None, :, None, None], images)


def flip(images: Tensor, draws: Tensor) -> Tensor:
    return torch.where(_each(draws[:, 0]) < 0.5, images.flip(-1), images)


def rotate(images: Tensor, draws: Tensor) -> Tensor:
    """By a multiple of a quarter turn, or of a half if they are not square."""
    images = torch.where(_each(draws[:, 0]) < 0.5, images.flip(-1, -2), images)
    square = images.shape[-1] == images.shape[-2]
    return torch.where(_each(draws[:, 1]) < 0.5, images.rot90(1, (-2, -1)), images) if square else images


def convolve(images: Tensor, draws: Tensor) -> Tensor:
    """Each image has a random 3 × 3 convolution of its own, with the variance of Xavier's rule."""
    count, frames, channels, height, width = images.shape
    order = torch.arange(9 * channels**2, device=images.device) % DRAWS
    kernels = (2 * draws[:, order] - 1).reshape(-1, channels, 3, 3) / math.sqrt(3 * channels)
    padded = functional.pad(images.transpose(0, 1).flatten(1, 2), (1, 1, 1, 1), mode="replicate")
    return functional.conv2d(padded, kernels, groups=count).view(frames, count, channels, height, width).transpose(0, 1)


def jitter(images: Tensor, draws: Tensor) -> Tensor:
    """Changes brightness, contrast and saturation."""
    brightness, contrast, saturation = (_each(1 + _JITTER * (2 * draws[:, at] - 1)) for at in range(3))
    images = images * brightness
    images = torch.lerp(images.mean((-2, -1), keepdim=True), images, contrast)
    return torch.lerp(greyscale(images, draws), images, saturation).clamp(0, 1)


AUGMENTATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    change.__name__: change for change in (crop, greyscale, cutout, colour_cutout, flip, rotate, convolve, jitter)
}


def _box(images: Tensor, draws: Tensor) -> Tensor:
    def inside(axis: int, length: Tensor, place: Tensor) -> Tensor:
        share = _BOX[0] + (_BOX[1] - _BOX[0]) * length
        start, at = _each(place * (1 - share)), (_along(images, axis) + 0.5) / images.shape[axis]
        return (at >= start) & (at < start + _each(share))

    return inside(-2, draws[:, 0], draws[:, 1]) & inside(-1, draws[:, 2], draws[:, 3])


def _along(images: Tensor, axis: int) -> Tensor:
    return torch.arange(images.shape[axis], device=images.device).view(-1, *[1] * (-1 - axis))


def _each(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1, 1)
