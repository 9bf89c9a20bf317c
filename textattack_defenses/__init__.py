"""Defenses for text classifiers, as TextAttack model wrappers.

`__init__.pyi` lists the public names. Each is imported on first use, because importing TextAttack
takes many seconds.
"""

import lazy_loader

from textattack_defenses.compatibility.import_hooks import install_import_hooks

__version__ = "0.2.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

install_import_hooks()
