"""The settings of a synthetic set."""

from dataclasses import dataclass

from bench.errors import InputError

LIMITS = {
    "size": (64, 2048),
    "frames": (3, 1_000_000),
    "frames_per_flight": (1, 20),
    "density": (0.1, 100),
    "clutter": (0, 1),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True)
class Preset:
    size: int = 608
    frames: int = 2000
    frames_per_flight: int = 10
    car_length: tuple[float, float] = (4.5, 8)  # in pixels; each flight draws its own, as its altitude
    density: float = 1.0  # vehicles on a square of 40 car lengths, in units of 5
    clutter: float = 1.0  # decoys, things that hide cars, haze, blur and noise
    seed: int = 0

    def __post_init__(self) -> None:
        for key, (low, high) in LIMITS.items():
            if not low <= getattr(self, key) <= high:
                raise InputError(f"{key} must be from {low:,} to {high:,}, not {getattr(self, key)}.")
        if not 3 <= self.car_length[0] <= self.car_length[1] <= self.size / 4:
            raise InputError(f"car_length must lie between 3 px and a quarter of the frame, not {self.car_length}.")

    def splits(self) -> dict[str, int]:
        val, test = max(1, self.frames // 10), max(1, self.frames // 5)
        return {"train": self.frames - val - test, "val": val, "test": test}
