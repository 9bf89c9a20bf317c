"""A bounded cache of a function of one word."""

from collections.abc import Callable

_MAX_CACHE_SIZE = 2**16


class WordCache[Value](dict[str, Value]):
    """A dictionary that computes missing values, and is cleared when it is full.

    Unlike `functools.lru_cache`, it can be pickled, and a hit costs one dictionary lookup.

    Args:
        compute_value: Computes a word's value on a cache miss.
    """

    def __init__(self, compute_value: Callable[[str], Value]) -> None:
        self._compute_value = compute_value

    def __missing__(self, word: str) -> Value:
        if len(self) >= _MAX_CACHE_SIZE:
            self.clear()
        value = self[word] = self._compute_value(word)
        return value

    def __reduce__(self) -> tuple[object, ...]:
        return WordCache, (self._compute_value,)
