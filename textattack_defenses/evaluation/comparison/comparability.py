"""The conditions under which two runs can be paired: the same examples and the same attacker."""

from collections.abc import Iterator, Mapping

from textattack_defenses.errors import InputError
from textattack_defenses.evaluation.results.outcomes import RunOutcomes
from textattack_defenses.storage import JsonValue

type _JsonObject = Mapping[str, JsonValue]


def check_comparable(first: RunOutcomes, second: RunOutcomes) -> None:
    """Check that two runs differ at most in their models and seeds.

    Args:
        first: A run.
        second: Another run.

    Raises:
        InputError: If they differ otherwise. The message names each difference.
    """
    differences = list(_describe_differences(first, second))
    if differences := differences or list(_compare_threat_model_names(first, second)):
        raise InputError(
            f"{first.name} and {second.name} are not comparable: {'; '.join(differences)}. Repeat "
            "one with the other's options. To tabulate them side by side without comparing them, "
            "give each a heading, as in SST-2=RUN."
        )


def _describe_differences(first_run: RunOutcomes, second_run: RunOutcomes) -> Iterator[str]:
    first, second = first_run.config, second_run.config
    if any(first.get(key) != second.get(key) for key in ("examples", "indices")):
        samples = list(map(_describe_sample, (first_run, second_run)))
        detail = " against ".join(samples)
        if samples[0] == samples[1]:
            detail = f"both are {samples[0]}, but the texts, labels or positive class changed"
        yield f"the examples differ ({detail})"
    yield from _compare_fields(_select_options(first), _select_options(second))
    limit_differences = list(_compare_fields(first["threat_model"], second["threat_model"]))
    yield from (f"the threat model's {text}" for text in limit_differences)
    first_attacks, second_attacks = first.get("attacks", {}), second.get("attacks", {})
    for name in first_attacks if not limit_differences else ():
        if name in second_attacks:
            pair = (
                _select_attack_fields(attacks[name]) for attacks in (first_attacks, second_attacks)
            )
            if keys := _find_changed_keys(*pair):
                yield f"the attack {name} differs in {', '.join(keys)}"


def _compare_threat_model_names(first: RunOutcomes, second: RunOutcomes) -> Iterator[str]:
    """Find the attacks that violated the limits in one run only, and so have unpaired rows."""
    names = {row.attack: row.threat_model for row in first.rows}
    for attack, name in {row.attack: row.threat_model for row in second.rows}.items():
        if names.get(attack, name) != name:
            yield f"the texts of {attack} are under threat model {names[attack]} against {name}"


def _describe_sample(run: RunOutcomes) -> str:
    config = run.config
    seed = config.get("sample_seed", config["seed"])
    return f"{len(config['indices']):,} from {config['sources']['dataset']} with seed {seed}"


def _select_options(config: _JsonObject) -> _JsonObject:
    filter_config = config.get("filter") or {}
    return {
        "positive_label": filter_config.get("positive_label"),
        "false_positive_rate": filter_config.get("false_positive_rate"),
        "command": "audit" if config.get("worst_case") else "evaluate",
        "settings": list(config.get("settings", ())),
        "attacks": sorted(config.get("attacks", ())),
        # Release 0.1.0 has another search under the same name and description.
        "adaptive search of release 0.1.0": "adaptive" in config.get("attacks", ())
        and config.get("versions", {}).get("textattack-defenses") == "0.1.0",
    }


def _select_attack_fields(description: _JsonObject) -> _JsonObject:
    fields = {**description, **description.get("threat_model", {}), "threat_model": None}
    # The steering precision depends on the machine, and changes no verdict.
    return fields | {"parts": [{**part, "steer": None} for part in description.get("parts", ())]}


def _find_changed_keys(first: _JsonObject, second: _JsonObject) -> list[str]:
    return [key for key in {**first, **second} if first.get(key) != second.get(key)]


def _compare_fields(first: _JsonObject, second: _JsonObject) -> Iterator[str]:
    for key in _find_changed_keys(first, second):
        yield f"{key} is {first.get(key)} against {second.get(key)}"
