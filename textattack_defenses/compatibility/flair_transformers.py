"""flair 0.15.1, which TextAttack imports, needs one name that transformers 5 has removed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

_REMOVED_CLASS = "LayoutLMv2FeatureExtractor"


@contextmanager
def provide_missing_flair_import() -> Iterator[None]:
    """Define the class as a placeholder. flair uses it in one `isinstance` test only."""
    # Importing this submodule replaces `sys.modules["transformers"]`, and any attribute set on it.
    import_module("transformers.processing_utils")
    transformers = import_module("transformers")
    if not hasattr(transformers, _REMOVED_CLASS):
        setattr(transformers, _REMOVED_CLASS, type(_REMOVED_CLASS, (), {}))
    yield
