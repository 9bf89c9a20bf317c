"""Construction of a run's configuration for one seed, from the loaded arguments of `evaluate`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.defenses.base import Defense
from textattack_defenses.defenses.voting.certifier import Certifier
from textattack_defenses.errors import InputError
from textattack_defenses.evaluation import audit_plan, fitting
from textattack_defenses.evaluation.attackers.base import Attacker
from textattack_defenses.evaluation.attackers.loading import build_attacker
from textattack_defenses.evaluation.attackers.log import LogAttacker
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.precision import resolve_steer
from textattack_defenses.evaluation.results.records import BARE_VICTIM, WORST_CASES
from textattack_defenses.evaluation.storage.attack_log import AttackLog
from textattack_defenses.evaluation.tasks import EvaluationData
from textattack_defenses.lexicon.sources import SynonymSource
from textattack_defenses.limits import check_vote_count
from textattack_defenses.storage import JsonValue, PathLike
from textattack_defenses.victims.base import Victim


@dataclass(frozen=True)
class RunPlan:
    """The input of `run_evaluation`.

    Args:
        config: The models, attacks and settings.
        data: The examples.
        unfitted_defenses: The defenses among the models that the run has to fit.
    """

    config: EvaluationConfig
    data: EvaluationData
    unfitted_defenses: Mapping[str, Defense]


@dataclass(frozen=True, kw_only=True)
class RunPlanner:
    """What all seeds of a run share. Fields without a description are arguments of `evaluate`.

    Args:
        victim: The loaded victim, before any calibration.
        data: The sample, the training examples and a filter's negatives.
        log: The log to replay, if any.
    """

    victim: Victim
    data: EvaluationData
    log: AttackLog | None
    defenses: object
    attacks: object
    settings: Sequence[str]
    fresh_seeds: int
    threat_model: ThreatModel
    threat_models: str | Sequence[str] | None
    synonyms: SynonymSource | None
    preset: str | None
    worst_case: str | None
    certify: int | None
    steer: str | None
    precision: str | None
    cache: PathLike | None

    def plan_run(self, seed: int, stored_description: JsonValue) -> RunPlan:
        """Build the defenses and attacks of one seed.

        Args:
            seed: The seed of the defenses, their fitting and the attacks.
            stored_description: The `config` member of the `run.json` to resume, or `None`.

        Returns:
            The plan.

        Raises:
            InputError: If a defense or an attack is invalid, or `certify` does not apply.
        """
        victim, threat_model = self.victim, self.threat_model
        log_odds = (stored_description or {}).get("log_odds") or {}
        stored_attacks = (stored_description or {}).get("attacks", {}).values()
        stored_defenses = (stored_description or {}).get("defenses", {})
        filter_data = self.data.filter_data and replace(self.data.filter_data, seed=seed)
        data = replace(self.data, filter_data=filter_data)
        if filter_data:
            victim = filter_data.calibrate_model(victim, log_odds.get(BARE_VICTIM))
        models, unfitted_defenses = self._load_models(victim, seed, stored_defenses)
        if filter_data:
            for name in models.keys() - {BARE_VICTIM, *unfitted_defenses}:
                models[name] = filter_data.calibrate_model(models[name], log_odds.get(name))
        requested_names = self.threat_models or "words"
        names = audit_plan.resolve_threat_model_names(requested_names, bool(filter_data))
        steer = resolve_steer(self.precision, self.steer, victim, stored_description)
        sources = None if self.attacks is None else to_named_mapping(self.attacks, "attack")
        if self.threat_models:
            stored_origins = [attack.get("origin") for attack in stored_attacks]
            sources = audit_plan.select_attacks(names, sources, stored_origins)
        attackers = self._build_attackers(victim, sources, steer)
        if self.certify is not None:
            _check_can_certify(models, self.certify, threat_model)
        config = EvaluationConfig(
            models=models,
            attackers=attackers,
            settings=self.settings,
            threat_model=threat_model,
            seed=seed,
            fresh_seeds=self.fresh_seeds,
            worst_case=self.worst_case,
            certify=self.certify,
            cache=self.cache,
        )
        if self.worst_case:
            padding_texts = self.data.padding_texts
            plan = audit_plan.plan_worst_cases(names, [*attackers], threat_model, padding_texts)
            config = replace(config, worst_cases=plan)
        return RunPlan(config, data, unfitted_defenses)

    def _build_attackers(
        self, victim: Victim, sources: Mapping[str, object] | None, steer: str | None
    ) -> dict[str, Attacker]:
        attackers: dict[str, Attacker] = {}
        if self.log:
            log_attacker = LogAttacker(self.log, self.threat_model)
            attackers[log_attacker.name] = log_attacker
        else:
            for name, source in ({"pwws": "pwws"} if sources is None else sources).items():
                padding_texts = self.data.padding_texts
                limits = audit_plan.select_limits(source, self.threat_model, padding_texts)
                attackers[name] = build_attacker(source, victim, limits, name, steer)
        if not attackers:
            raise InputError("`attacks` is empty. Pass at least one attack.")
        if reserved := [name for name in attackers if name in WORST_CASES]:
            raise InputError(
                f'`attacks` uses "{reserved[0]}", which is reserved. Use another name.'
            )
        return attackers

    def _load_models(
        self, victim: Victim, seed: int, stored_defenses: JsonValue
    ) -> tuple[dict[str, Victim], dict[str, Defense]]:
        """Return all models by name, and the subset that the run has to fit."""
        models: dict[str, Victim] = {BARE_VICTIM: victim}
        unfitted_defenses: dict[str, Defense] = {}
        resources = self.threat_model.resources
        for name, source in to_named_mapping(self.defenses, "defense").items():
            if name == BARE_VICTIM:
                is_victim = source is victim or source is self.victim
                if not (is_victim or (isinstance(source, str) and source == BARE_VICTIM)):
                    raise InputError(
                        f'`defenses` maps "{BARE_VICTIM}" to {source!r}, but that name is reserved '
                        "for the bare victim. Use another name."
                    )
            elif (model := fitting.load_prebuilt_defense(source, victim)) is not None:
                models[name] = model
            else:
                defense = fitting.build_defense_with_defaults(
                    cast("PathLike | type[Defense]", source),
                    victim,
                    seed=seed,
                    synonyms=self.synonyms,
                    resources=resources,
                    preset=self.preset,
                    stored_layers=stored_defenses.get(name, ()),
                )
                if isinstance(victim, Defense):
                    raise InputError(
                        f"`victim` is itself the defense {victim.name}, which fitting {name} would "
                        "modify. Pass the bare model as `victim`, and the defended one in "
                        "`defenses`."
                    )
                fitting.check_can_fit(defense, self.data.train, resources)
                models[name] = unfitted_defenses[name] = defense
        return models, unfitted_defenses


def to_named_mapping(sources: object, item_type: str) -> dict[str, object]:
    """Normalize a `defenses` or `attacks` argument.

    Args:
        sources: One item, a list of items, or a mapping from names to items.
        item_type: `"defense"` or `"attack"`, for the error message.

    Returns:
        The items by row name.

    Raises:
        InputError: If two items have the same name.
    """
    if isinstance(sources, Mapping):
        return dict(sources)
    items = {}
    for item in sources if isinstance(sources, list | tuple) else [sources]:
        if (name := _get_row_name(item)) in items:
            raise InputError(
                f'The {item_type} "{name}" is given twice. Pass a mapping with distinct names.'
            )
        items[name] = item
    return items


def _get_row_name(item: object) -> str:
    if isinstance(item, str | os.PathLike):
        return os.fspath(item)
    if isinstance(item, Victim):
        return item.name
    return getattr(item, "__name__", type(item).__name__)


def _check_can_certify(models: dict[str, Victim], certify: int, threat_model: ThreatModel) -> None:
    check_vote_count(certify, "certify")
    certifiers = {name: model for name, model in models.items() if isinstance(model, Certifier)}
    if not certifiers:
        raise InputError("None of `defenses` can certify. Add ranmask or safer.")
    if threat_model.perturbations is not None:
        raise InputError("Certificates cover synonyms, not `perturbations`. Omit `certify`.")
    for name, certifier in certifiers.items():
        if not certifier.covers(threat_model.synonym_source):
            raise InputError(
                f"Certificates of {name} do not cover the attacker's synonyms, "
                f"{threat_model.synonym_source.name}. Pass the same `synonyms` to both."
            )
