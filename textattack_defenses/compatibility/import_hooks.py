"""Apply a workaround while the module that needs it is imported, and no earlier.

Importing TextAttack or transformers takes seconds, so `import textattack_defenses` only registers
the workarounds.
"""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import override

from textattack_defenses.compatibility import model_wrapper, textattack_import
from textattack_defenses.compatibility.flair_transformers import provide_missing_flair_import
from textattack_defenses.compatibility.nltk_stopwords import provide_fallback_stopwords
from textattack_defenses.compatibility.torch_jit import provide_jit_script

type Workaround = Callable[[], AbstractContextManager[None]]

#: Each workaround, by the pattern of the module names whose import it surrounds.
_WORKAROUNDS: dict[str, Workaround] = {
    r"textattack": textattack_import.silence_import_warnings,
    r"textattack\.shared\.utils": provide_fallback_stopwords,
    r"textattack\.shared\.utils\.install": textattack_import.silence_post_install,
    re.escape(model_wrapper.MODEL_WRAPPER_MODULE): model_wrapper.register_after_import,
    r"flair\.embeddings\.transformer": provide_missing_flair_import,
    r"transformers\.models\.\w+\.modeling_\w+": provide_jit_script,
}


class _WorkaroundLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, workaround: Workaround) -> None:
        super().__init__(name, path)
        self._workaround = workaround

    @override
    def exec_module(self, module: ModuleType) -> None:
        with self._workaround():
            super().exec_module(module)


class _WorkaroundFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        pattern = next((pattern for pattern in _WORKAROUNDS if re.fullmatch(pattern, name)), None)
        if pattern is None:
            return None
        # Reimporting the package installs a second finder, and the two would call each other.
        finders = (finder for finder in sys.meta_path if type(finder).__module__ != __name__)
        spec = next(filter(None, (other.find_spec(name, path, target) for other in finders)), None)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _WorkaroundLoader(name, spec.loader.path, _WORKAROUNDS[pattern])
        return spec


def install_import_hooks() -> None:
    """Register the workarounds for every later import in this process."""
    sys.meta_path.insert(0, _WorkaroundFinder())
    model_wrapper.register_virtual_subclass()
