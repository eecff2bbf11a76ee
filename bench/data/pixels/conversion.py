"""The rule by which an image with more than 8 bits, or with other bands than red, green and blue, becomes 8-bit RGB."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bench.errors import InputError

VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Conversion:
    scale: tuple[float, float] | None = None  # the values that become 0 and 255
    percentiles: bool = False  # `scale` gives percentiles of each image's own values
    bands: tuple[int, ...] | None = None  # those for red, green and blue, or one for grey; counted from 1

    @classmethod
    def parse(cls, scale: object = None, bands: str | Sequence[Any] | None = None) -> Self:
        """From a scale such as `0:4095` or `1%:99%`, and bands such as `3,2,1` or a list."""
        if isinstance(bands, str):
            bands = [int(band) if band.strip().isdecimal() else band for band in bands.split(",")]
        if bands is not None:
            are_numbers = isinstance(bands, list | tuple) and all(type(band) is int and band > 0 for band in bands)
            if not are_numbers or len(bands) not in (1, 3):
                raise InputError(f"The bands are three numbers from 1, as in 3,2,1, or one for grey, not {bands}.")
            bands = tuple(bands)
        if scale is None:
            return cls(bands=bands)
        ends = [end.strip() for end in str(scale).split(":")]
        percentiles = all(end.endswith("%") for end in ends)
        try:
            low, high = (float(end.removesuffix("%") if percentiles else end) for end in ends)
        except ValueError:
            low = high = math.nan
        if not -math.inf < low < high < math.inf or (percentiles and not 0 <= low < high <= 100):
            raise InputError(
                f"A scale is two rising values, as in 0:4095, or percentiles, as in 1%:99%, not {scale!r}."
            )
        return cls((low, high), percentiles, bands)

    @classmethod
    def from_json(cls, content: Mapping[str, Any] | None) -> Self | None:
        return cls.parse(content.get("scale"), content.get("bands")) if content is not None else None

    def to_json(self) -> dict[str, Any]:
        """As users write it. Fingerprints cover this, so its spelling must not change."""
        content: dict[str, Any] = {}
        if self.scale:
            unit = "%" if self.percentiles else ""
            content["scale"] = ":".join(f"{end:.15g}{unit}" for end in self.scale)
        if self.bands:
            content["bands"] = list(self.bands)
        return content

    def scaled(self, values: np.ndarray, no_data: float) -> np.ndarray:
        """A scene's (height, width, bands) values as 8 bits. The bands share one scale, and missing values are 0."""
        assert self.scale
        low, high = self.scale
        if self.percentiles:
            sample = valid_sample(values, no_data)
            low, high = np.percentile(sample, self.scale).tolist() if len(sample) else (0, 0)
            if low == high and len(sample):  # a few small objects on flat ground
                low, high = sample.min(), sample.max()
        factor = 255 / (high - low) if high > low else 1
        result = np.empty(values.shape, np.uint8)
        step = max(1, VALUES_AT_ONCE // values[0].size)
        for top in range(0, len(values), step):
            rows = values[top : top + step]
            levels = (rows.astype(float).clip(low, high) - low) * factor
            levels[_is_missing(rows, no_data)] = 0
            result[top : top + step] = levels.round()
        return result

    def __str__(self) -> str:
        words = []
        if self.bands:
            colours = "grey" if len(self.bands) == 1 else "red, green and blue"
            words.append(f"band{'s' if len(self.bands) > 1 else ''} {', '.join(map(str, self.bands))} as {colours}")
        if self.scale:
            source = "each image's percentiles" if self.percentiles else "the values"
            words.append(f"{source} {self.scale[0]:g} to {self.scale[1]:g} scaled to 0 to 255")
        return " and ".join(words)


def valid_sample(values: np.ndarray, no_data: float) -> np.ndarray:
    """The values that are not missing: all of them or, in a large scene, those on an even grid."""
    step = math.ceil(math.sqrt(values.size / VALUES_AT_ONCE))
    grid = values[::step, ::step]
    return grid[~_is_missing(grid, no_data)].astype(float)


def _is_missing(values: np.ndarray, no_data: float) -> np.ndarray:
    return ~np.isfinite(values) | (values == no_data)
