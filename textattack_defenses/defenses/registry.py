"""Look up defenses by name, and build them from specs."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import cast

from textattack_defenses.defenses import plugins
from textattack_defenses.defenses.base import Defense, Setting
from textattack_defenses.errors import check_choice
from textattack_defenses.specs import check_options, get_option_names, parse_spec, split_stack
from textattack_defenses.storage import PathLike
from textattack_defenses.victims.loading import VictimSource, load_victim

#: Names with options, the path of a Python file, or a class.
DefenseSpec = PathLike | type[Defense]
type Options = Mapping[str, Setting]
type Layer = tuple[type[Defense], Options]

DEFENSES = plugins.LazyClassMap(
    {
        "rsv": "voting.rsv:RSV",
        "posterior": "voting.posterior:PosteriorVote",
        "fgws": "restoration.fgws:FGWS",
        "disp": "restoration.disp:DISP",
        "sse": "retrieval.sse:SSE",
        "cosine": "retrieval.cosine:CosineDefender",
        "jaccard": "retrieval.jaccard:JaccardDefender",
        "ranmask": "voting.ranmask:RanMASK",
        "safer": "voting.safer:SAFER",
        "wdr": "detection.wdr:WDR",
        "rde": "detection.rde:RDE",
        "window": "aggregation.sliding_window:SlidingWindow",
        "threshold": "aggregation.threshold:Threshold",
        "sanitize": "restoration.sanitizer:Sanitizer",
        "advtrain": "retraining.adversarial_training:AdversarialTraining",
        "freelb": "retraining.freelb:FreeLB",
        "flooding": "retraining.flooding:Flooding",
    }
)


def build_defense(spec: DefenseSpec, victim: VictimSource, **options: Setting) -> Defense:
    """Build a defense or a stack of defenses.

    Args:
        spec: `"rsv"`, `"rsv:votes=10,rate=0.5"`, or a stack such as `"jaccard+rsv:votes=9"`, which
            a text passes through from left to right. A Python file that assigns a class to
            `defense` may replace a name. `spec` may also be a class.
        victim: The model to wrap.
        **options: Settings for every layer that accepts them. Options in `spec` take precedence.

    Returns:
        The unfitted defense. The spec `"none"` returns the bare victim instead.

    Raises:
        InputError: If a name, an option or a value is invalid.
    """
    if layers := parse_layers(spec):
        stack_name = "+".join(defense_class.key for defense_class, _ in layers)
        names = [name for defense_class, _ in layers for name in get_option_names(defense_class)]
        for option in options:
            check_choice(f"{stack_name} option", option, dict.fromkeys(names))
    return build_layers(layers, victim, lambda _: options)


def parse_layers(spec: DefenseSpec) -> list[Layer]:
    """Resolve the classes of a spec, executing any Python file that it names.

    Args:
        spec: As for `build_defense`.

    Returns:
        Each layer's class and its options in `spec`, outermost first.

    Raises:
        InputError: If a name or an option is unknown, or a plugin is invalid.
    """
    if not isinstance(spec, str):
        return [(plugins.load_plugin(spec), {})]
    layers: list[Layer] = []
    for name, options in map(parse_spec, split_stack(spec)):
        if name != "none":
            layers.append((_get_defense_class(name), options))
            check_options(name, *layers[-1])
    return layers


def build_layers(
    layers: Sequence[Layer], victim: VictimSource, get_defaults: Callable[[str], Options]
) -> Defense:
    """Wrap a victim in layers.

    Args:
        layers: The result of `parse_layers`.
        victim: The model to wrap.
        get_defaults: A function from a layer's key to default options. The layer receives those
            that it accepts.

    Returns:
        The outermost defense, or the bare victim if `layers` is empty.

    Raises:
        InputError: If a value is invalid.
    """
    model = load_victim(victim)
    for defense_class, options in reversed(layers):
        names, defaults = get_option_names(defense_class), get_defaults(defense_class.key)
        accepted = {name: value for name, value in defaults.items() if name in names}
        model = defense_class(model, **{**accepted, **options})
    return cast(Defense, model)


def is_prebuilt(defense: str) -> bool:
    """Distinguish a path from a spec.

    Args:
        defense: A string that the user passed as a defense.

    Returns:
        True if it is the path of a saved defense or a model, and not a defense to build.
    """
    names = [parse_spec(layer)[0] for layer in split_stack(defense)]
    known_names = _list_defense_names()
    if all(name in known_names or name.endswith(".py") for name in names):
        return defense.endswith(".py") and plugins.is_model_file(Path(defense))
    return os.sep in names[0] or os.path.exists(defense)  # noqa: PTH110


def _list_defense_names() -> list[str]:
    return list(dict.fromkeys([*DEFENSES, *plugins.list_entry_points()]))


def _get_defense_class(name: str) -> type[Defense]:
    """Resolve a name. An installed package cannot override a built-in defense."""
    if name in DEFENSES:
        return DEFENSES[name]
    if name.endswith(".py"):
        return plugins.load_plugin(name)
    check_choice("defense", name, _list_defense_names())
    return plugins.load_entry_point(name)
