"""The rewriting of library messages for the terminal."""

import pytest

from textattack_defenses.cli.main import build_parser
from textattack_defenses.cli.messages import replace_parameters_with_flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass `label_map`.", "Pass --label-map."),
        ("Pass `label_map={1: 0, 'a b': 'c'}`.", "Pass --label-map 1=0 'a b=c'."),
        ("Pass `label_map={-1: 0}`.", "Pass --label-map=-1=0."),
        ("Pass `header=False`.", "Pass --no-header."),
        ("Pass `text_column=['2', '3']`.", "Pass --text-column 2 3."),
        ("Add tae to `settings`.", "Add tae to --setting."),
        ("Call `fit` with `reject=False`.", "Call `fit` with `reject=False`."),
    ],
)
def test_replace_parameters_with_flags_rewrites_only_known_parameters(message, expected):
    parser = build_parser().parse_args(["evaluate"]).parser
    assert replace_parameters_with_flags(message, parser) == expected
