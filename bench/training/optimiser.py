"""What happens to gradients: summing, clipping, the update, and the moving average of the weights."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from bench.errors import InputError
from bench.models.model_files.network import Layers
from bench.models.yolo.dfl_head import DflHead
from bench.training import muon
from bench.training.recipe import Optimisation, Recipe
from bench.training.schedule import Rates, accumulation

# What each optimiser keeps for a parameter.
STATE = {
    "sgd": ("momentum_buffer",),
    "musgd": ("momentum_buffer", muon.BUFFER),
    "adam": ("exp_avg", "exp_avg_sq"),
    "adamw": ("exp_avg", "exp_avg_sq"),
}


def parameter_groups(model: nn.Module) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    """Biases, the weights of normalisations, and all other weights. Only the last decay."""
    biases: list[Tensor] = []
    norms: list[Tensor] = []
    weights: list[Tensor] = []
    seen: set[Tensor] = set()  # two layers may share a weight
    for module in model.modules():
        is_norm = isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.GroupNorm | nn.LayerNorm)
        for name, parameter in module.named_parameters(recurse=False):
            if parameter not in seen:
                seen.add(parameter)
                (biases if name == "bias" else norms if is_norm else weights).append(parameter)
    return biases, norms, weights


def lr_factors(model: nn.Module, settings: Optimisation) -> dict[Tensor, float]:
    """For the parameters that have a learning rate of their own."""
    factors: dict[Tensor, float] = {}
    if settings.backbone_lr_factor != 1:
        backbones = [module for name, module in model.named_modules() if name.rpartition(".")[2] == "backbone"]
        if not backbones:
            raise InputError("backbone_lr_factor needs a model with a part named `backbone`, and this one has none.")
        backbone = backbones[0].without_neck() if isinstance(backbones[0], Layers) else backbones[0]
        factors |= dict.fromkeys(backbone.parameters(), settings.backbone_lr_factor)
    if settings.optimiser == "musgd":  # as in ultralytics
        for head in model.modules():
            if isinstance(head, DflHead):
                factors |= dict.fromkeys(head.classes.parameters(), 3.0)
    return factors


def torch_optimiser(groups: list[dict[str, Any]], recipe: Recipe, fused: bool) -> torch.optim.Optimizer:
    """With its state, which exists from the start and never moves, so that a checkpoint can be copied straight in."""
    settings = recipe.optimisation
    optimiser: torch.optim.Optimizer
    if settings.optimiser == "sgd":
        optimiser = torch.optim.SGD(groups, settings.lr, settings.momentum, nesterov=True, fused=fused)
    elif settings.optimiser == "musgd":
        optimiser = muon.MuSgd(groups, settings.lr, settings.momentum, fused)
    else:
        adam = torch.optim.Adam if settings.optimiser == "adam" else torch.optim.AdamW
        optimiser = adam(groups, settings.lr, (settings.momentum, 0.999), weight_decay=0, fused=fused)

    names = STATE[settings.optimiser]
    for group in groups:
        for parameter in group["params"]:
            optimiser.state[parameter] = {name: torch.zeros_like(parameter) for name in names}
            if "exp_avg" in names:
                optimiser.state[parameter]["step"] = torch.zeros((), device=parameter.device if fused else "cpu")
    return optimiser


class ModelEma:
    """An exponential moving average of a model's weights and buffers. It is the model that is validated and kept."""

    def __init__(self, model: nn.Module, decay: float, ramp: float) -> None:
        self.model = copy.deepcopy(model).eval().requires_grad_(False)
        self.decay, self.ramp, self.updates = decay, ramp, 0
        self._averaged: list[Tensor] = []
        self._copied: list[Tensor] = []  # counters and masks, which have no mean
        # Each one's layer and name in the live model, since a block may assign a buffer anew.
        self._live: dict[Tensor, tuple[nn.Module, str]] = {}
        for path, tensor in self.model.state_dict(keep_vars=True).items():
            if tensor not in self._live:  # a shared tensor has several names
                layer, _, name = path.rpartition(".")
                self._live[tensor] = model.get_submodule(layer), name
                (self._averaged if tensor.is_floating_point() or tensor.is_complex() else self._copied).append(tensor)

    @torch.no_grad()
    def update(self) -> None:
        self.updates += 1
        decay = self.decay * (1 - math.exp(-self.updates / self.ramp))
        torch._foreach_lerp_(self._averaged, [getattr(*self._live[each]) for each in self._averaged], 1 - decay)

    def copy_counters(self) -> None:
        for tensor in self._copied:
            tensor.copy_(getattr(*self._live[tensor]))


class Optimiser:
    def __init__(
        self, model: nn.Module, recipe: Recipe, fused: bool, scale_loss: bool, loaded: Sequence[str] = ()
    ) -> None:
        """`loaded` names the tensors that came from starting weights, which a recipe may freeze for a while."""
        self.settings = settings = recipe.optimisation
        self.model, self.parameters = model, list(model.parameters())
        self.average = ModelEma(model, settings.ema_decay, settings.ema_ramp)
        self.scaler = torch.amp.GradScaler(enabled=scale_loss)
        self.loss_factor = 1 / accumulation(recipe) if getattr(model, "loss_is_mean", False) else 1.0
        self.pending = 0  # batches since the last update

        biases, norms, weights = parameter_groups(model)
        decay = settings.weight_decay * recipe.plan.batch * accumulation(recipe) / settings.nominal_batch
        freezes = {id(each) for name, each in model.named_parameters() if settings.frozen and name in loaded}
        factors = lr_factors(model, settings)
        groups: list[dict[str, Any]] = []
        for kind in (biases, norms, weights):
            alike = defaultdict(list)
            for parameter in kind:
                alike[id(parameter) in freezes, factors.get(parameter, 1.0)].append(parameter)
            shared = {"weight_decay": decay if kind is weights else 0.0, "is_bias": kind is biases}
            for (is_loaded, factor), own in alike.items():
                groups.append({"params": own, "freezes": is_loaded, "lr_factor": factor, **shared})
        self.inner = torch_optimiser(groups, recipe, fused)
        # A CUDA graph needs gradients that never move. A fixed weight has none, so the optimiser passes it over.
        for parameter in self.parameters:
            if parameter.requires_grad:
                parameter.grad = torch.zeros_like(parameter)

    def add_gradient(self, loss: Tensor) -> None:
        self.scaler.scale(loss * self.loss_factor).backward()

    def step(self, rates: Rates) -> None:
        """Count one more batch, and update the weights once there are enough."""
        self.pending += 1
        if self.pending < rates.accumulate:
            return
        for group in self.inner.param_groups:
            lr = rates.bias_lr if group["is_bias"] else rates.lr
            group["lr"] = 0.0 if rates.is_frozen and group["freezes"] else lr * group["lr_factor"]
            if "momentum" in group:
                group["momentum"] = rates.momentum
        self.scaler.unscale_(self.inner)
        nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm)
        self.scaler.step(self.inner)
        self.scaler.update()
        self.discard_gradients()
        self.average.update()
        self.pending = 0

    def discard_gradients(self) -> None:
        self.inner.zero_grad(set_to_none=False)

    def tensors(self) -> Iterator[tuple[str, Tensor]]:
        """Every tensor that one epoch hands to the next, under a stable name."""
        for prefix, model in (("model", self.model), ("average", self.average.model)):
            yield from model.state_dict(prefix=f"{prefix}.").items()
        for name, parameter in self.model.named_parameters():
            yield from ((f"{kind}.{name}", tensor) for kind, tensor in self.inner.state[parameter].items())
