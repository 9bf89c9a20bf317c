"""The `evaluate` command, whose arguments `audit` shares."""

import argparse
import logging
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import textattack_defenses as td
from textattack_defenses.cli import options, trusted_files
from textattack_defenses.cli.analysis import gate as gates
from textattack_defenses.cli.messages import print_result, replace_parameters_with_flags
from textattack_defenses.data.presets import SAMPLE_VICTIM
from textattack_defenses.specs import is_url

SUMMARY = "measure defenses against attacks"
DESCRIPTION = (
    "Attack a sample of a data set, and score the bare victim and each defense. With no options, "
    "run the quick start: RS&V around a DistilBERT sentiment model, on model-written reviews."
)

_QUICK_START_EXAMPLE_COUNT = 10
_DEFAULT_EXAMPLE_COUNT = 100
# The default run directory is a hash of these destinations, which format 1 fixes. Any other option
# that changes records must enter the hash only when it is set, or stored runs would not resume.
_HASHED_OPTIONS = (
    *("attack", "attack_log", "attack_synonyms", "candidates", "certify", "dataset", "defense"),
    *("encoding", "examples", "file_format", "fresh_seeds", "header", "label_column", "label_map"),
    *("max_perturbed", "min_similarity", "model", "out", "preset", "query_budget", "resources"),
    *("seed", "setting", "sheet", "steer", "synonyms", "text_column", "train", "worst_case_only"),
)
_HASHED_IF_SET_OPTIONS = (
    "false_positive_rate",
    "positive_label",
    "precision",
    "seeds",
    "target_label",
    "threat_models",
    "threshold",
)
_logger = logging.getLogger(__name__)


def _parse_count(argument: str) -> int | str:
    return argument if argument == "all" else int(argument)


# argparse prints this name in the error for an invalid value.
_parse_count.__name__ = "count"


def add_arguments(
    parser: argparse.ArgumentParser,
    default_attacks: str = "pwws",
    default_threat_models: str = "none",
) -> None:
    """Add the arguments of `evaluate`.

    Args:
        parser: The command's parser.
        default_attacks: The default that the help of `--attack` states.
        default_threat_models: The default that the help of `--threat-model` states.
    """
    add_list_argument = partial(parser.add_argument, nargs="+", action="extend")
    parser.add_argument("--model", help=options.MODEL_HELP)
    trusted_files.add_pickle_option(parser)
    parser.add_argument("--dataset", metavar="DATA", help=options.DATA_HELP)
    parser.add_argument("--train", metavar="DATA", help="the examples to fit the defenses on")
    add_list_argument(
        "--defense",
        metavar="NAME",
        help=f"{options.DEFENSE_HELP} (default: rsv)",
    )
    add_list_argument(
        "--attack",
        metavar="NAME",
        help="pwws, textfooler, ga, pso, hla, bba, bert-attack, adaptive, typos, random-insert, "
        "random-delete, random-substitute, charmer, obfuscation, padding, evasion, fixed, "
        f"deepwordbug or pruthi; or a Python file defining `attack` (default: {default_attacks})",
    )
    add_list_argument(
        "--setting",
        type=str.lower,
        choices=("sae", "tae"),
        help="sae attacks the bare victim and tae each defense (default: both)",
    )
    parser.add_argument(
        "--examples",
        type=_parse_count,
        metavar="N",
        help=f"the sample size, or all (default: {_DEFAULT_EXAMPLE_COUNT})",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    add_list_argument(
        "--seeds",
        type=int,
        metavar="N",
        help="repeat the defenses, their fitting and the attacks with each of these seeds, such as "
        "0 1 2, on the sample of --seed, and report the means",
    )
    parser.add_argument(
        "--fresh-seeds",
        type=int,
        default=5,
        metavar="N",
        help="the number of other seeds to score a randomized defense with (default: 5)",
    )
    parser.add_argument(
        "--out", type=Path, metavar="RUN", help="directory to write or resume (default: in runs/)"
    )
    parser.add_argument(
        "--attack-log",
        metavar="LOG.csv",
        help="replay a TextAttack log instead of using --dataset and --attack",
    )
    parser.add_argument(
        "--certify",
        type=int,
        metavar="SAMPLES",
        help="add the certified accuracy of ranmask and safer, at this sample count, such as 1000",
    )
    parser.add_argument(
        "--steer",
        choices=("int8", "half"),
        help="score search candidates with a faster, reduced-precision copy of a transformer",
    )
    parser.add_argument(
        "--precision",
        choices=("exact", "mixed"),
        help="mixed steers searches with a transformer's fastest precision; every verdict is exact "
        "(default: that of the resumed run, or exact)",
    )
    parser.add_argument(
        "--cache", type=Path, metavar="DIR", help="share a transformer's scores between runs"
    )
    options.add_resource_options(parser)
    options.add_filter_options(parser)
    _add_threat_model_options(parser, default_threat_models)
    gates.add_gate_options(parser)
    options.add_data_options(parser)
    _add_worker_options(parser)


def _add_threat_model_options(parser: argparse.ArgumentParser, default_names: str) -> None:
    group = parser.add_argument_group("threat model", '"none" disables a limit')
    group.add_argument(
        "--threat-model",
        dest="threat_models",
        nargs="+",
        action="extend",
        choices=("words", "characters", "obfuscation", "padding"),
        metavar="NAME",
        help="add the attacks of words, characters, obfuscation or padding "
        f"(default: {default_names})",
    )
    group.add_argument(
        "--target-label",
        metavar="LABEL",
        help="count only a prediction of this class, a name or an index, as a success",
    )
    group.add_argument(
        "--attack-synonyms", nargs="+", metavar="SOURCE", help="default: the same as --synonyms"
    )
    for flag, parse, default, metavar, description in (
        ("--candidates", int, 50, "N", "per word"),
        ("--max-perturbed", float, 0.25, "FRACTION", "of a text's words"),
        ("--query-budget", options.parse_query_budget, "50/word", "N", "per example, or per word"),
        ("--min-similarity", float, None, "COSINE", "to the original text"),
    ):
        group.add_argument(
            flag,
            type=options.allow_none(parse),
            default=default,
            metavar=metavar,
            help=f"{description} (default: {default or 'none'})",
        )


def _add_worker_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("workers", "a run can resume with a different worker count")
    group.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="the number of processes, which share the CPUs and are assigned GPUs round-robin "
        "(default: 1, or the capacity of the Ray cluster)",
    )
    group.add_argument("--ray", metavar="ADDRESS", help="the HOST:PORT of a Ray cluster")
    group.add_argument(
        "--gpus-per-worker",
        type=float,
        metavar="N",
        help="with --ray; may be a fraction (default: 1 if the cluster has GPUs)",
    )


def run_command(
    arguments: argparse.Namespace, function_name: str = "evaluate", **extra_options: object
) -> int:
    """Run an evaluation and print its report.

    Args:
        arguments: The parsed command line.
        function_name: The package's function to call: `"evaluate"` or `"audit"`.
        **extra_options: Additional keyword arguments for that function.

    Returns:
        The exit status.

    Raises:
        InputError: If a model is specified without data, or data without a model.
    """
    model, dataset, example_count = arguments.model, arguments.dataset, _DEFAULT_EXAMPLE_COUNT
    if not (model or dataset or arguments.attack_log):
        model, dataset, example_count = SAMPLE_VICTIM, "sample", _QUICK_START_EXAMPLE_COUNT
    elif not model or not (dataset or arguments.attack_log):
        raise td.InputError("Pass both --model and --dataset, or neither for the quick start.")
    if arguments.examples is not None:
        example_count = arguments.examples
    gate = gates.parse_gate(arguments)

    from textattack_defenses.evaluation.execution.pools import open_pool
    from textattack_defenses.seeds import compute_digest

    victim = trusted_files.load_if_pickle(arguments, model)
    if isinstance(victim, str):
        victim = options.load_if_filter(arguments, model)
    # Loading the data needs no heavy import, so invalid data is reported immediately.
    test = dataset and options.load_split(arguments, dataset, "test", victim)
    train = arguments.train and options.load_split(arguments, arguments.train, "train", victim)
    attack_log = arguments.attack_log and td.load_attack_log(
        arguments.attack_log, label_map=dict(arguments.label_map or ()), encoding=arguments.encoding
    )
    victim_name = model if isinstance(victim, str) or not is_url(model) else victim.name
    values = vars(arguments) | {"model": arguments.model and victim_name}
    hashed_values = sorted(
        (key, str(value))
        for key, value in values.items()
        if key in _HASHED_OPTIONS or (key in _HASHED_IF_SET_OPTIONS and value is not None)
    )
    _logger.info("Loading %s ...", victim_name)

    # The workers import TextAttack concurrently with this process.
    # With several seeds, the library starts a pool for each.
    pool_options = {
        name: getattr(arguments, name) for name in ("workers", "ray", "gpus_per_worker")
    }
    with nullcontext() if arguments.seeds else open_pool(**pool_options) as pool:
        from textattack_defenses.reporting.writers.terminal import format_report

        report = getattr(td, function_name)(
            victim,
            test,
            train=train,
            defenses=list(map(options.load_if_url, arguments.defense or ["rsv"])),
            attacks=arguments.attack,
            settings=arguments.setting,
            examples=None if arguments.examples == "all" else example_count,
            seed=arguments.seed,
            seeds=arguments.seeds,
            fresh_seeds=arguments.fresh_seeds,
            threat_model=td.ThreatModel(
                synonyms=arguments.attack_synonyms or arguments.synonyms,
                candidates=arguments.candidates,
                max_perturbed=arguments.max_perturbed,
                min_similarity=arguments.min_similarity,
                query_budget=arguments.query_budget,
                resources=arguments.resources,
            ),
            threat_models=arguments.threat_models,
            false_positive_rate=arguments.false_positive_rate,
            target_label=arguments.target_label,
            synonyms=arguments.synonyms,
            attack_log=attack_log,
            preset=options.get_preset(arguments, dataset),
            certify=arguments.certify,
            steer=arguments.steer,
            precision=arguments.precision,
            cache=arguments.cache,
            out=arguments.out or Path("runs", compute_digest(hashed_values)[:8]),
            **({"workers": pool} if pool else pool_options),
            **extra_options,
        )
    messages = [replace_parameters_with_flags(text, arguments.parser) for text in report.warnings]
    print_result(format_report(replace(report, warnings=tuple(messages))) + "\n")
    if gate is None:
        return 0
    from textattack_defenses.reporting.comparison.api import compare

    gate_text, status = gates.check_gate(arguments, gate, compare(report))
    print_result(gate_text)
    return status
