"""MuSGD, which adds a step of Muon (Jordan et al., 2024) to Nesterov SGD."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MUON_SHARE = 0.2  # of the learning rate
BUFFER = "muon_buffer"


def orthogonalise(matrices: Tensor, rounds: int = 5) -> Tensor:
    """Newton-Schulz rounds, which bring the singular values of each matrix (..., rows, columns) near 1."""
    is_tall = matrices.shape[-2] > matrices.shape[-1]
    x = matrices.mT if is_tall else matrices  # the result is the same, and X Xᵀ is smaller
    x = x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    if x.is_cuda:
        x = x.bfloat16()
    for _ in range(rounds):
        gram = x @ x.mT
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return (x.mT if is_tall else x).float()


class MuSgd(torch.optim.SGD):
    """Before each step of SGD, every matrix and kernel moves along its orthogonalised momentum."""

    def __init__(self, groups: list[dict[str, Any]], lr: float, momentum: float, fused: bool) -> None:
        super().__init__(groups, lr, momentum, nesterov=True, fused=fused)
        self._step_supports_amp_scaling = False  # so that a loss scaler skips both steps after an overflow

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.dim() > 1 and weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._muon_step(weights, group["lr"], group["momentum"])
        super().step()

    def _muon_step(self, weights: list[Any], lr: float, momentum: float) -> None:
        gradients = [weight.grad for weight in weights]
        buffers = [self.state[weight][BUFFER] for weight in weights]
        torch._foreach_lerp_(buffers, gradients, 1 - momentum)
        ahead = torch.stack(torch._foreach_lerp(gradients, buffers, momentum))
        directions = orthogonalise(ahead.flatten(2)).reshape(ahead.shape)
        torch._foreach_add_(weights, directions.unbind(), alpha=-MUON_SHARE * lr)
