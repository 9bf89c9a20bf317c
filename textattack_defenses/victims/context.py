"""The state of the queries for one example: score cache, generator, pass counter and precision.

TextAttack calls a model with texts alone, so the active context is held in a context variable. It
is thread-local.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from textattack_defenses.seeds import derive_seed, save_global_generators, seed_global_generators
from textattack_defenses.text.pairs import Text

# The entries of a namespace are dropped once there are more than this.
_MAX_ENTRY_COUNT = 50_000


class PassCounter(Counter[object]):
    """The number of victim passes, by classifier.

    A cache hit counts the first time that this counter sees its text, so the cost of an attack does
    not depend on which attacks ran before it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._counted_texts: dict[Hashable, set[Text]] = defaultdict(set)

    def add_texts(self, classifier: object, texts: Sequence[Text], namespace: Hashable) -> None:
        """Count the distinct texts that have not been counted in their cache namespace.

        Args:
            classifier: The classifier that was queried.
            texts: The texts of one call.
            namespace: The namespace of their scores, or `None` if those are not cached.
        """
        counted_texts = set() if namespace is None else self._counted_texts[namespace]
        if len(counted_texts) > _MAX_ENTRY_COUNT:
            counted_texts.clear()
        previous_count = len(counted_texts)
        counted_texts.update(texts)
        self[classifier] += len(counted_texts) - previous_count


@dataclass(frozen=True)
class _RandomStream:
    seed: int
    #: Restores the global generators to their states from before the outermost `use_seed`.
    restore_outer_states: Callable[[], None]

    @cached_property
    def generator(self) -> np.random.RandomState:
        return np.random.RandomState(self.seed)


@dataclass(frozen=True)
class QueryContext:
    """The state that one example's queries share. `dataclasses.replace` derives a nested context.

    Args:
        cache: Computed values, by namespace and key. Nested contexts share it.
        pass_counter: The counter of victim passes, or `None` to count none.
        precision: The precision of Hugging Face victims, or `None` for each victim's own.
        random_stream: The source of the searches' generators. `use_seed` sets it.
    """

    cache: dict[Hashable, dict[Any, Any]] = field(default_factory=dict)
    pass_counter: PassCounter | None = None
    precision: str | None = None
    random_stream: _RandomStream | None = None

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make this the context of all queries in a block."""
        token = _ACTIVE_CONTEXT.set(self)
        try:
            yield
        finally:
            _ACTIVE_CONTEXT.reset(token)

    @contextmanager
    def release_generators(self) -> Iterator[None]:
        """Release the global generators for a block, in which another example may run.

        TextAttack's stock searches sample from them, so their states belong to this example.
        """
        restore_example_states = save_global_generators()
        if self.random_stream:
            self.random_stream.restore_outer_states()
        try:
            yield
        finally:
            restore_example_states()

    def spawn_generator(self) -> np.random.Generator:
        """Create a generator for a search.

        Returns:
            A child of this context's stream. Without one, it is a child of NumPy's global
            generator, which the stock `textattack` command seeds.
        """
        parent = self.random_stream.generator if self.random_stream else np.random
        return np.random.default_rng(parent.randint(2**31))


_ACTIVE_CONTEXT: ContextVar[QueryContext | None] = ContextVar("query_context", default=None)


def get_context() -> QueryContext:
    """Get the context of the current queries.

    Returns:
        The active context, or else a new one whose cache lasts for this call only.
    """
    return _ACTIVE_CONTEXT.get() or QueryContext()


def score_cache_scope() -> AbstractContextManager[None]:
    """Enable the score cache.

    Returns:
        A scope in which a deterministic victim scores no text twice.
    """
    return get_context().activate()


def use_precision(precision: str | None) -> AbstractContextManager[None]:
    """Set the precision of Hugging Face victims, under any defense.

    Args:
        precision: `"int8"`, `"half"`, `"fastest"` or `"mixed"`; or `"exact"` or `None`.

    Returns:
        The scope of that precision.
    """
    return replace(get_context(), precision=precision or "exact").activate()


@contextmanager
def use_seed(*keys: object) -> Iterator[None]:
    """Seed the context's stream for a block, and the global generators for code that needs them.

    Args:
        keys: The arguments of `derive_seed`.
    """
    context = get_context()
    with seed_global_generators(*keys) as restore_states:
        outer = context.random_stream
        stream = _RandomStream(
            derive_seed(*keys) % 2**32, outer.restore_outer_states if outer else restore_states
        )
        with replace(context, random_stream=stream).activate():
            yield


@contextmanager
def count_passes() -> Iterator[PassCounter]:
    """Count the victim passes of a block, in a score cache scope.

    Yields:
        The counter.
    """
    counter = PassCounter()
    with replace(get_context(), pass_counter=counter).activate():
        yield counter


def get_or_compute[Key: Hashable, Value](
    namespace: Hashable, keys: Sequence[Key], compute: Callable[[list[Key]], Iterable[Value]]
) -> list[Value]:
    """Look up values in the active context's cache, and compute the missing ones.

    Args:
        namespace: The owner of the values, such as a victim. `None` disables the cache.
        keys: The keys, which may repeat.
        compute: A function from distinct keys to their values.

    Returns:
        One value per key.
    """
    values = {} if namespace is None else get_context().cache.setdefault(namespace, {})
    if len(values) > _MAX_ENTRY_COUNT:
        values.clear()
    if missing_keys := [key for key in dict.fromkeys(keys) if key not in values]:
        values.update(zip(missing_keys, compute(missing_keys), strict=True))
    return [values[key] for key in keys]
