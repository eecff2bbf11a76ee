"""What an image file says about its pixels, before any is decoded."""

import math
from dataclasses import dataclass
from typing import Literal

from bench.data.pixels.conversion import Conversion


@dataclass(frozen=True)
class Header:
    stored_width: int
    stored_height: int
    orientation: int  # as EXIF numbers it; 1 is upright
    decoder: Literal["Pillow", "tifffile", "imagecodecs"]  # Pillow gives RGB, and the others the bands as stored
    bands: int = 1  # from which users can choose
    colours: tuple[int, ...] | None = (1,)  # the bands of grey, or of red, green and blue, if the file tells
    bits: int = 8
    is_deep: bool = False  # its values are not simply 0 to 255
    is_inverted: bool = False  # the lowest value is white
    has_untagged_colours: bool = False  # several bands, whose colours the TIFF's own tags do not give
    no_data: float = math.nan

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the upright image."""
        if self.orientation in (5, 6, 7, 8):
            return self.stored_height, self.stored_width
        return self.stored_width, self.stored_height

    def part_of(self, stated: Conversion | None) -> Conversion | None:
        """As much of a stated conversion as bears on this file, so that other images keep their checksums."""
        scale, percentiles = (stated.scale, stated.percentiles) if stated and self.is_deep else (None, False)
        bands = stated.bands if stated and self.bands > 1 else None
        if scale or bands:
            return Conversion(scale, percentiles, bands)
        # Release 0.1 read the first plane of such a file as grey. Runs on that must not pass for runs on its colours.
        return Conversion() if self.has_untagged_colours and self.colours != (1,) else None

    def lack(self, conversion: Conversion | None) -> str | None:
        """What the user has yet to state before the file can be read."""
        conversion = conversion or Conversion()
        if conversion.bands and max(conversion.bands) > self.bands:
            return f"it has {self.bands} bands, so there is no band {max(conversion.bands)}."
        facts, options = [], []
        if self.is_deep and not conversion.scale:
            facts.append(f"{self.bits} bits a channel" if self.bits != 8 else "signed values")
            options.append("--scale LOW:HIGH")
        if not (self.colours or conversion.bands):
            facts.append(f"{self.bands} bands")
            options.append("--bands R,G,B")
        if not facts:
            return None
        command = f"bench data derive SOURCE NAME {' '.join(options)}"
        hint = " (or --scale 1%:99%)" if "--scale" in command else ""
        return f"{' and '.join(facts)}. Say how to read it with '{command}'{hint}."
