"""The `fit` command."""

import argparse
from pathlib import Path
from typing import cast

import textattack_defenses as td
from textattack_defenses.cli import options, trusted_files
from textattack_defenses.errors import InputError
from textattack_defenses.specs import is_url
from textattack_defenses.storage import check_output_directory

SUMMARY = "fit a defense and save it"
DESCRIPTION = (
    "Fit a defense and save it in a new directory, together with a model.py for "
    "`textattack attack --model-from-file`."
)

_MODEL_FILE_TEMPLATE = '''"""The defended model, for `textattack attack --model-from-file`."""

{imports}from pathlib import Path

import textattack_defenses as td

model = td.load_defense(Path(__file__).parent{arguments})
'''


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `fit`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument("--model", required=True, help=options.MODEL_HELP)
    trusted_files.add_pickle_option(parser)
    parser.add_argument(
        "--defense",
        default="rsv",
        metavar="NAME",
        help="as in rsv (the default), rsv:votes=10, sanitize+window or mine.py",
    )
    parser.add_argument("--train", metavar="DATA", help=options.DATA_HELP)
    parser.add_argument("--validation", metavar="DATA", help=options.VALIDATION_HELP)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--bundle",
        action="store_true",
        help="copy the victim's weights into DIR, so that it runs on another machine",
    )
    parser.add_argument(
        "--seed", type=int, metavar="N", help="default: a secret seed, for deployment"
    )
    options.add_filter_options(parser)
    options.add_resource_options(parser)
    options.add_data_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    """Fit a defense, and save it with a model file.

    Args:
        arguments: The parsed command line.

    Raises:
        InputError: If the victim is already defended, the defense is an oracle, or `--validation`
            is missing for a rate or has no threshold to calibrate.
    """
    check_output_directory(arguments.out)
    rate, seed = arguments.false_positive_rate, arguments.seed or 0
    if rate is not None and not arguments.validation:
        raise InputError("--false-positive-rate needs --validation.")
    model = trusted_files.load_if_pickle(arguments, arguments.model)
    if isinstance(model, str):
        model = options.load_if_filter(arguments, model)
    train = arguments.train and options.load_split(arguments, arguments.train, "train", model)
    if arguments.validation and not train and rate is None:
        raise InputError("--validation needs --train.")
    unseen_examples = arguments.validation and options.load_split(
        arguments, arguments.validation, "validation", model
    )

    from textattack_defenses.evaluation.diagnostics.checks import warn_dropped_rows
    from textattack_defenses.evaluation.fitting import DefenseFitter, check_can_fit
    from textattack_defenses.evaluation.validation import build_filter_data
    from textattack_defenses.victims.bundling import check_can_bundle
    from textattack_defenses.victims.loading import align_examples

    warn_dropped_rows(train, unseen_examples)
    victim = td.load_victim(model)
    if victim is not victim.bare:
        raise InputError(f"{arguments.model} is already defended. Pass the bare model as --model.")
    if arguments.bundle:
        check_can_bundle(victim.bare)
    if unseen_examples and victim.bare.operating_point:
        unseen_examples = align_examples(victim, unseen_examples)
    if filter_data := build_filter_data(victim, unseen_examples, train, rate, seed):
        victim, unseen_examples = filter_data.calibrate_model(victim), filter_data.calibration
    defense = options.build_defense(arguments, arguments.defense, victim)
    if defense.oracle:
        raise InputError("An oracle needs the test texts, so it cannot be deployed. Use evaluate.")
    has_detector = any(isinstance(layer, td.Detector) for layer in defense.layers)
    has_threshold = any(isinstance(layer, td.Threshold) for layer in defense.layers)
    if arguments.validation and rate is None and not (has_detector or has_threshold):
        raise InputError(f"--validation sets a detector's threshold, and {defense.name} has none.")
    check_can_fit(defense, train, arguments.resources)
    if train:
        threat_model = td.ThreatModel(arguments.synonyms, resources=arguments.resources)
        train = align_examples(victim, train)
        if unseen_examples and has_threshold and not filter_data:
            unseen_examples = align_examples(victim, unseen_examples)
        DefenseFitter(victim, train, threat_model, seed, unseen_examples=unseen_examples).fit(
            defense
        )
    if filter_data:
        defense = cast("td.Defense", filter_data.calibrate_model(defense))
    defense.save(arguments.out, bundle=arguments.bundle)
    model_path = _write_model_file(arguments.out, victim, is_url(arguments.model))
    print(f"Saved {defense.name} in {arguments.out}. Its model file is {model_path}.")


def _write_model_file(directory: Path, victim: td.Victim, is_remote: bool) -> Path:
    """Write model.py, and record the Python files that it executes as trusted."""
    from textattack_defenses.defenses.serialization import list_plugin_paths, list_victim_sources

    candidates = [*list_plugin_paths(directory), list_victim_sources(directory)]
    files = [paths[0] for paths in candidates if paths and Path(paths[0]).is_file()]
    keywords = {
        # The query of a URL may hold a key, so only the environment can supply it.
        f"os.environ.get('TD_MODEL_URL', {victim.name!a})": is_remote,
        "allow_pickle=True": any(not path.endswith(".py") for path in files),
        "trust_code=True": bool(files),
    }
    model_code = _MODEL_FILE_TEMPLATE.format(
        imports="import os\n" if is_remote else "",
        arguments="".join(f", {keyword}" for keyword, is_set in keywords.items() if is_set),
    )
    model_path = directory / "model.py"
    model_path.write_text(model_code, encoding="utf-8")
    for path in files:
        if path.endswith(".py"):
            trusted_files.trust_file(path)
    return model_path
