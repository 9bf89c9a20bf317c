"""Independent random streams from one seed, identical in every process."""

import hashlib
import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np


def derive_seed(*keys: object) -> int:
    """Derive a 128-bit seed that depends on every key and reveals none of them.

    Args:
        keys: JSON-serializable values. String tags among them determine results.

    Returns:
        The seed.
    """
    encoded = json.dumps(keys, default=int).encode()
    return int.from_bytes(hashlib.blake2b(encoded, digest_size=16).digest(), "big")


def create_generator(*keys: object) -> np.random.Generator:
    """Create a generator that is seeded with `derive_seed(*keys)`.

    Args:
        keys: JSON-serializable values.

    Returns:
        A new generator.
    """
    return np.random.default_rng(derive_seed(*keys))


def compute_digest(*contents: object) -> str:
    """Compute the hash by which a run records its data and resources.

    Args:
        contents: JSON-serializable values.

    Returns:
        32 hexadecimal digits.
    """
    return f"{derive_seed(*contents):032x}"


def save_global_generators() -> Callable[[], None]:
    """Save the states of Python's, NumPy's and torch's global generators.

    Returns:
        A function that restores those states.
    """
    import torch

    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    cpu_state, cuda_states = torch.get_rng_state(), torch.cuda.get_rng_state_all()

    def restore_states() -> None:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        torch.set_rng_state(cpu_state)
        torch.cuda.set_rng_state_all(cuda_states)

    return restore_states


@contextmanager
def seed_global_generators(*keys: object) -> Iterator[Callable[[], None]]:
    """Seed the global generators for a block, and restore their states afterwards.

    TextAttack's searches and torch's dropout can use no other generator.

    Args:
        keys: The arguments of `derive_seed`.

    Yields:
        A function that restores the previous states early.
    """
    import torch

    restore_states = save_global_generators()
    seed = derive_seed(*keys) % 2**32
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)
    try:
        yield restore_states
    finally:
        restore_states()
