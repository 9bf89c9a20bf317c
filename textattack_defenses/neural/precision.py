"""Reduced-precision copies of a model."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from typing import override

import torch
from torch import Tensor

from textattack_defenses.neural.host_kernels import has_instructions, has_vnni

#: `"fastest"` is whichever of the others, or the exact model, is fastest on the host.
PRECISIONS = ("int8", "half", "fastest")

_UINT8_MAX = 255
_EPSILON = 1e-6


class Int8Linear(torch.nn.Module):
    """An int8 linear layer. Inputs are scaled per token, so no output depends on its batch.

    A few channels of a transformer's activations are many times larger than the rest. As in
    SmoothQuant (Xiao et al. 2023), part of their scale moves into the weights. The rounding error
    of the weights at the mean input moves into the bias.

    Args:
        linear: The layer to quantize, which is not modified.
        inputs: Typical inputs, one per row.
    """

    def __init__(self, linear: torch.nn.Linear, inputs: Tensor) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        input_scales = inputs.square().mean(0).sqrt()
        input_scales.clamp_(min=float(input_scales.median()) + _EPSILON)
        self.channel_scales = (input_scales / input_scales.min()).rsqrt()
        smoothed_weight = weight / self.channel_scales
        # Without VNNI, the sum of two products saturates at 16 bits, so the weights get only 7.
        limit = 127 if has_vnni() else 63
        self.weight_scales = smoothed_weight.abs().amax(1).clamp_(min=_EPSILON) / limit
        levels = (smoothed_weight / self.weight_scales[:, None]).round_()
        rounded_weight = levels * self.weight_scales[:, None]
        bias = (smoothed_weight - rounded_weight) @ (inputs.mean(0) * self.channel_scales)
        if linear.bias is not None:
            bias += linear.bias.detach()
        self.bias, self.row_sums = bias, rounded_weight.sum(1)
        self._multiply = _prepare_product(levels.to(torch.int8), self.weight_scales)
        # Some architectures read the dtype of `weight` to cast their activations.
        self.weight = linear.weight.detach().new_empty(0)

    @override
    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1]) * self.channel_scales
        minimums = rows.amin(1, keepdim=True)
        steps = rows.amax(1, keepdim=True).sub_(minimums).div_(_UINT8_MAX).clamp_(min=_EPSILON)
        # The cast truncates, so half a step is added.
        levels = rows.sub_(minimums - steps / 2).div_(steps).to(torch.int32).to(torch.uint8)
        outputs = self._multiply(levels)
        torch.addcmul(self.bias, outputs, steps, out=outputs).addcmul_(minimums, self.row_sums)
        return outputs.to(inputs.dtype).view(*inputs.shape[:-1], -1)


def _prepare_product(weight: Tensor, scales: Tensor) -> Callable[[Tensor], Tensor]:
    """Create the function from uint8 rows to their float32 product with scaled int8 weights."""
    if not has_instructions("avx2"):
        offsets = 128 * weight.sum(1)
        return lambda rows: (
            (torch._int_mm((rows ^ 128).view(torch.int8), weight.T) + offsets) * scales
        )
    # `torch._int_mm` is a scalar loop on processors without VNNI.
    packed = torch.ops.onednn.qlinear_prepack(weight, None)
    zero_points = torch.zeros(len(weight), dtype=torch.long)
    return lambda rows: torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 0, packed, scales, zero_points, None, 1.0, 0, torch.float32, "none", [], ""
    )


def convert_precision[Model: torch.nn.Module](
    model: Model, precision: str, run_probes: Callable[[Model], object]
) -> Model:
    """Copy a model at a reduced precision.

    Args:
        model: The exact model, which is not modified.
        precision: `"int8"`, which runs on the CPU, or `"half"`: float16 on a GPU, else bfloat16.
        run_probes: A function that passes typical texts through a model, to calibrate int8.

    Returns:
        The copy.
    """
    model_copy = copy.deepcopy(model)
    if precision == "half":
        return model_copy.bfloat16() if next(model.parameters()).is_cpu else model_copy.half()
    inputs: dict[torch.nn.Module, list[Tensor]] = {}

    def record_inputs(module: torch.nn.Module, arguments: tuple[Tensor, ...]) -> None:
        inputs.setdefault(module, []).append(arguments[0].flatten(0, -2).float().clone())

    with ExitStack() as hooks, torch.no_grad():
        for module in model_copy.cpu().modules():
            if type(module) is torch.nn.Linear:
                hooks.enter_context(module.register_forward_pre_hook(record_inputs))
        run_probes(model_copy)
    for name, module in list(model_copy.named_modules()):
        if isinstance(module, torch.nn.Linear) and module in inputs:
            model_copy.set_submodule(name, Int8Linear(module, torch.cat(inputs.pop(module))))
    return model_copy
