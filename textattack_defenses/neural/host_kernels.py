"""The selection of matrix kernels for the host.

It depends on the processor's instruction sets and never on a timing, so every worker and every
resumed run on the same type of host computes the same values.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, override

import torch
from torch import Tensor
from torch.backends.cpu import get_cpu_capability
from torch.nn.functional import linear, pad
from torch.overrides import TorchFunctionMode

# Below this weight count, oneDNN's overhead per call exceeds its gain.
_MIN_ONEDNN_WEIGHT_COUNT = 2**16
_MIN_ROWS_PER_THREAD = 8
_MIN_GPU_ROW_COUNT = 4096


def has_instructions(*names: str) -> bool:
    """Check the processor, and that torch has the oneDNN kernels that use it.

    Args:
        names: Keys of `torch.cpu.get_capabilities`.

    Returns:
        True if it has any of those instruction sets.
    """
    capabilities = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(map(capabilities.get, names))


def has_vnni() -> bool:
    """Check whether the processor sums int8 products without saturating."""
    return has_instructions("avx512_vnni", "avx_vnni")


def describe_kernels(device: torch.device) -> str:
    """Name what selects the kernels of a device, and so the last digits of its results."""
    if device.type == "cuda":
        return f"{torch.__version__} {torch.cuda.get_device_name(device)}"
    return f"{torch.__version__} {device.type} {get_cpu_capability()} {has_vnni()}"


def select_reduced_precision(device: torch.device) -> str | None:
    """Select the fastest approximation for a device.

    Args:
        device: The model's device.

    Returns:
        `"half"` for a GPU, `"int8"` for an x86 processor, or `None` if none is known to be faster.
    """
    if device.type == "cuda":
        return "half"
    return "int8" if device.type == "cpu" and has_instructions("avx2") else None


class HostKernels(TorchFunctionMode):
    """A scope for inference, in which linear layers are fastest and independent of their batch.

    torch's default, MKL, does not use AVX-512 on AMD processors, and oneDNN does. With AVX2 alone,
    MKL is the faster one. Every library sums a product of few rows in another order, so such a
    product is padded: a text's score then has the same bits in any batch.
    """

    def __init__(self) -> None:
        self._uses_onednn = has_instructions("avx512_f")
        self._min_cpu_row_count = _MIN_ROWS_PER_THREAD * torch.get_num_threads()

    @override
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is linear and not kwargs and not torch.is_grad_enabled():
            return self._apply_linear(*args)
        return func(*args, **(kwargs or {}))

    def _apply_linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        row_count = len(rows)
        min_row_count = self._min_cpu_row_count if rows.is_cpu else _MIN_GPU_ROW_COUNT
        if row_count < min_row_count:
            rows = pad(rows, (0, 0, 0, min_row_count - row_count))
        is_large = weight.numel() >= _MIN_ONEDNN_WEIGHT_COUNT
        if self._uses_onednn and is_large and rows.is_cpu and weight.dtype == torch.float32:
            outputs = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
        else:
            outputs = linear(rows, weight, bias)
        return outputs[:row_count].view(*inputs.shape[:-1], len(weight))
