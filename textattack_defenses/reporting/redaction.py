"""Removal of secret seeds from a report before it is shared."""

import re
from dataclasses import replace
from typing import Any

from textattack_defenses.evaluation.results.outcomes import get_seeds
from textattack_defenses.evaluation.results.report import Report

_SEED_OPTION = re.compile(r"(\bseed\s*=\s*)([\w.-]*\w)")
_REDACTED_FIELDS = ("defense", "attack", "threat_model", "found_by", "message")


def redact_seeds(report: Report, secret_ids: dict[str, int]) -> Report:
    """Remove every seed except the run's from names, warnings and configuration.

    A defense named `rsv:seed=71` becomes `rsv:seed=secret-1`. The stored hash of a seed is removed
    too, since a brute-force search over short seeds would invert it.

    Args:
        report: The report to redact.
        secret_ids: The placeholder number of each seed redacted so far, updated in place. Reports
            that share it use the same placeholder for the same seed.

    Returns:
        A redacted copy of `report`.
    """
    run_seeds = set(map(str, get_seeds(report.config)))

    def redact_option(match: re.Match[str]) -> str:
        if match[2] in run_seeds:
            return match[0]
        return f"{match[1]}secret-{secret_ids.setdefault(match[2], len(secret_ids) + 1)}"

    def redact_value(value: Any, key: str = "") -> Any:
        if key == "seed" and str(value) not in run_seeds:
            return "secret"
        if isinstance(value, dict):
            return {redact_value(name): redact_value(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(redact_value, value))
        return _SEED_OPTION.sub(redact_option, value) if isinstance(value, str) else value

    def redact_fields(item: Any) -> Any:
        fields = {name: getattr(item, name, None) for name in _REDACTED_FIELDS}
        changes = {name: new for name, old in fields.items() if (new := redact_value(old)) != old}
        return replace(item, **changes) if changes else item

    def redact_report(source: Report) -> Report:
        return replace(
            source,
            rows=tuple(map(redact_fields, source.rows)),
            warnings=redact_value(source.warnings),
            config=redact_value(dict(source.config)),
            records=tuple(map(redact_fields, source.records)),
            errors=tuple(map(redact_fields, source.errors)),
            seed_reports=tuple(map(redact_report, source.seed_reports)),
        )

    return redact_report(report)
