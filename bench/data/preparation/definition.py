"""How a named dataset is made, as an entry of the catalogue or of `data/datasets.yaml` says."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec

from bench.data.pixels.conversion import Conversion
from bench.data.preparation.preset import Preset
from bench.data.tiling import Tiling
from bench.errors import InputError

DERIVED = "derived"  # the kind of a notice that tells what was done, and is no problem

Share = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class Split(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    shares: dict[str, Share]
    by: Literal["group", "scene", "tile"] = "group"  # the last two are the papers' rules
    group: str | None = None  # a regular expression, in place of the groups that the names suggest

    def __post_init__(self) -> None:
        if not any(self.shares.values()):
            raise ValueError("a split needs a share above 0")


class Definition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    source: str | None = msgspec.field(name="from", default=None)  # a name or a path; by default `data/raw/NAME`
    scenes: Preset | None = None  # for a synthetic set, which has no source

    # How to read the source.
    format: str | None = None
    splits: dict[str, str | list[str]] | None = None
    classes: list[str] | None = None  # a publisher's, in order
    only: str | None = None  # the folder of a publisher's archive that is imported

    # What to change.
    scale: str | None = None
    bands: list[int] | None = None
    keep_classes: dict[str, str] | None = None
    tile: Tiling | None = None
    drop_empty: bool = False
    sample: int | None = None
    split: Split | None = None
    drop: list[str] = []
    ignore: list[str] = []
    merge: dict[str, str] = {}  # from the old name to the new

    @classmethod
    def of(cls, entry: Mapping[str, Any], place: str) -> Self:
        try:
            # msgspec would pass over a misspelt key of a dataclass.
            Tiling(**entry.get("tile", {}))
            Preset(**entry.get("scenes", {}))
            return msgspec.convert(entry, cls)
        except (msgspec.ValidationError, TypeError, IndexError) as error:
            raise InputError(f"{place} has an unknown key or a bad value ({error}).") from None

    @property
    def conversion(self) -> Conversion | None:
        if self.scale is None and self.bands is None:
            return None
        return Conversion.parse(self.scale, self.bands)
