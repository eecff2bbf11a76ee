"""Everything that makes a step faster without changing the recipe. All of it wraps a plain model."""

from bench.training.speedups.choice import Speedups

__all__ = ["Speedups"]
