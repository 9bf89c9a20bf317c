"""transformers 4.57 decorates helpers of DeBERTa and others with the removed `torch.jit.script`."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def provide_jit_script() -> Iterator[None]:
    """Define the decorator as the identity. The helpers compute the same values uncompiled."""
    import torch

    if hasattr(torch.jit, "script"):
        yield
        return
    vars(torch.jit)["script"] = lambda function: function
    try:
        yield
    finally:
        del vars(torch.jit)["script"]
