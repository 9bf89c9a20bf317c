"""A run's configuration as display text."""

from collections.abc import Iterable, Mapping
from typing import Any

from textattack_defenses.reporting.runs import Run, allows_unlimited_edits


def summarize_config(run: Run) -> dict[str, str]:
    """Select the parameters that must be quoted with any result of a run.

    Args:
        run: The run to describe.

    Returns:
        The formatted values, by display name.
    """
    config = run.report.config
    summary = {"Positives" if run.is_filter else "Examples": f"{run.report.rows[0].examples:,}"}
    if run.error_count:
        summary["Errors"] = f"{run.error_count:,} more, left out"
    summary |= summarize_limits(config, run.threat_models) | summarize_synonym_knowledge([config])
    return summary | {
        "Resources": config["resources"],
        "Seeds" if len(run.seeds) > 1 else "Seed": ", ".join(map(str, run.seeds)),
        "Fresh seeds": str(config["fresh_seeds"]),
    }


def summarize_limits(config: Mapping[str, Any], threat_models: Iterable[str]) -> dict[str, str]:
    """Format the limits of a run's attacks.

    Args:
        config: The run's description, as in `run.json`.
        threat_models: The threat model names of its rows.

    Returns:
        The formatted values by display name, or nothing for a replayed log.
    """
    summary = {}
    if limits := _get_attack_limits(config):
        ratio, budget = limits.get("max_perturbed"), limits.get("query_budget")
        summary["Words changed"] = "no limit" if ratio is None else f"at most {100 * ratio:g}%"
        if ratio is not None and allows_unlimited_edits(threat_models):
            summary["Words changed"] += ", except by obfuscation or padding"
        summary["Query budget"] = "no limit" if budget is None else str(budget)
        if limits.get("min_similarity") is not None:
            summary["Similarity"] = f"at least {limits['min_similarity']:g}"
    return summary


def summarize_synonym_knowledge(configs: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """State which defenses were given the attacker's synonyms.

    Args:
        configs: The descriptions of runs with the same attacker and examples.

    Returns:
        The statement by its display name, or nothing if no audited defense has synonyms.
    """
    names: dict[bool, list[str]] = {True: [], False: []}
    for config in configs:
        for name, knowledge in config["sources"].get("synonym_knowledge", {}).items():
            coverage = knowledge["coverage"]
            is_stated = coverage is not None and not knowledge["given"]
            names[knowledge["given"]].append(
                f"{name} (lists {coverage:.0%})" if is_stated else name
            )
    clauses = [
        f"{'' if is_given else 'not '}given to {', '.join(dict.fromkeys(items))}"
        for is_given, items in names.items()
        if items
    ]
    return {"Attacker's synonyms": ", and ".join(clauses)} if clauses else {}


def format_run_summary(run: Run) -> str:
    """Describe a run in one sentence.

    Args:
        run: The run to describe.

    Returns:
        The victim and the dataset, followed by the values of `summarize_config`.
    """
    items = (f"{name.lower()}: {value}" for name, value in summarize_config(run).items())
    return f"Victim {run.title} ({'; '.join(items)})."


def describe_config(run: Run) -> dict[str, dict[str, str]]:
    """List the parameters beyond `summarize_config` that are required to reproduce a run.

    Args:
        run: The run to describe.

    Returns:
        The formatted values by heading and name, without empty values and groups.
    """
    config = run.report.config
    sources = config["sources"]
    groups = {
        "Model and data": {
            "victim": sources["victim"],
            "examples": sources["dataset"],
            "training data": sources.get("train"),
            "classes": ", ".join(run.class_names),
            "hash of the sample": config.get("examples"),
        },
        "Defenses": {
            name: " + ".join(_format_call(layer, "defense") for layer in layers)
            for name, layers in config.get("defenses", {}).items()
        },
        "Attacks": {name: _format_attack(spec) for name, spec in config.get("attacks", {}).items()},
        "Threat model": _get_attack_limits(config),
        "Synonyms": sources.get("synonyms", {}),
        "Versions": config["versions"],
    }
    formatted_groups = {
        heading: {name: str(value) for name, value in group.items() if value not in (None, "")}
        for heading, group in groups.items()
    }
    return {heading: group for heading, group in formatted_groups.items() if group}


def _get_attack_limits(config: Mapping[str, Any]) -> Mapping[str, Any]:
    # The limits under which a replayed log was generated are unknown.
    is_replay = any("log" in spec for spec in config.get("attacks", {}).values())
    return {} if is_replay else config.get("threat_model", {})


def _format_attack(spec: Mapping[str, Any]) -> str:
    calls = (_format_call(part, "class") for part in spec.get("parts", ()))
    return ", ".join(calls) or "a replayed log"


def _format_call(spec: Mapping[str, Any], name_key: str) -> str:
    options = ", ".join(f"{key}={value}" for key, value in spec.items() if key != name_key)
    return f"{spec[name_key]}({options})" if options else spec[name_key]
