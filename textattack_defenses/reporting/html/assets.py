"""The page's script and stylesheet, each bundled from the files in `templates`."""

import re
from importlib.resources import read_text

from markupsafe import Markup

from textattack_defenses import reporting

# In dependency order. The bundle is one module, so top-level names must be unique.
_SCRIPT_NAMES = ("dom", "data", "search", "texts", "records", "view", "list", "page")
_STYLESHEET_NAMES = ("page", "tables", "examples")
_IMPORT_STATEMENT = re.compile(r'^import \{[^}]*\} from "\./\w+\.js";\n', re.MULTILINE)


def bundle_script() -> Markup:
    """Concatenate the JavaScript modules, because an inline script cannot import a file."""
    sources = (read_text(reporting, f"templates/{name}.js") for name in _SCRIPT_NAMES)
    return Markup(_IMPORT_STATEMENT.sub("", "\n".join(sources)))


def bundle_stylesheet() -> Markup:
    """Concatenate the stylesheets."""
    return Markup("\n".join(read_text(reporting, f"templates/{n}.css") for n in _STYLESHEET_NAMES))
