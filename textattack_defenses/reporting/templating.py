"""The Jinja environment of the HTML and SVG templates."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from textattack_defenses.reporting.characters import escape_invisible_characters


def _finalize_value(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return escape_invisible_characters(value)
    return f"{value:.1f}" if isinstance(value, float) else value


def _insert_word_breaks(name: str) -> Markup:
    """Let a long name wrap between its options rather than within one."""
    return Markup("<wbr>").join(re.split(r"(?<=[,:+/])", escape_invisible_characters(name)))


def _format_code_spans(message: str) -> Markup:
    """Render the parameter names that a message puts in backticks as code."""
    # A quoted user's text can contain backticks too, so only identifiers and flags match.
    parts = re.split(r"`([a-z_-]{3,})`", escape_invisible_characters(message))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part
        for index, part in enumerate(parts)
    )


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


_ENVIRONMENT = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_finalize_value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["insert_word_breaks"] = _insert_word_breaks
_ENVIRONMENT.filters["format_code_spans"] = _format_code_spans
_ENVIRONMENT.filters["format_count"] = _format_count


def render_template(template_name: str, /, **context: object) -> Markup:
    """Render a template, escaping every value that is not `Markup`.

    Args:
        template_name: A file name in the `templates` directory.
        **context: The template's variables.

    Returns:
        The rendered markup.
    """
    return Markup(_ENVIRONMENT.get_template(template_name).render(context))
