"""Evaluation of one example's task, which yields its records."""

from collections.abc import Iterator
from dataclasses import replace

from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.attacks.threat_models.criteria import Criterion, Misclassification
from textattack_defenses.attacks.threat_models.threat_model import count_changed_words
from textattack_defenses.attacks.views import reseed_model
from textattack_defenses.defenses.base import Defense
from textattack_defenses.defenses.voting.certifier import Certifier
from textattack_defenses.evaluation.attackers.base import AttackOutcome
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.results.records import BARE_VICTIM, Cell, Prediction, Record
from textattack_defenses.evaluation.tasks import ExampleTask
from textattack_defenses.evaluation.worst_case import select_worst_case
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import QueryContext, use_seed
from textattack_defenses.victims.outputs import ModelOutputs


class ExampleEvaluator:
    """Evaluates one example in its own `QueryContext`. Its cells share attacks and predictions.

    Args:
        config: The run's configuration.
        task: The example, and the cells to evaluate.
    """

    def __init__(self, config: EvaluationConfig, task: ExampleTask) -> None:
        self._config = config
        self._task = task
        self._text, self._label = task.example
        self._original = SplicedText.from_text(self._text)
        self._context = QueryContext(precision="exact")
        self._certified: dict[str, bool] = {}
        self._predictions: dict[tuple[str, Text], tuple[Prediction, list[ModelOutputs]]] = {}
        self._outcomes: dict[tuple[str, str], AttackOutcome] = {}

    def generate_records(self) -> Iterator[Record]:
        """Evaluate the task's cells in order.

        Yields:
            One record per cell.
        """
        # Cells share scores, whose last digits depend on their batch. To give identical records, a
        # partially finished example is recomputed, unless its victim is nondeterministic.
        for record in self._task.finished_records:
            if self._config.victim.deterministic:
                self._evaluate_cell(record.cell)
            elif record.defense == record.cell.target:
                self._outcomes[record.attack, record.defense] = AttackOutcome.from_record(record)
        yield from map(self._evaluate_cell, self._task.cells)

    def _evaluate_cell(self, cell: Cell) -> Record:
        with self._context.activate():
            if cell.attack in self._config.worst_cases:
                criterion = self._config.threat_model.criterion(self._label)
                outcome = self._select_worst_case(cell)
            else:
                criterion = self._config.attackers[cell.attack].threat_model.criterion(self._label)
                outcome = self._run_attack(cell)
            texts = self._text, outcome.perturbed
            predictions = [self._get_prediction(cell.defense, text, criterion) for text in texts]
            is_certified = self._is_certified(cell.defense)
        if cell.target == cell.defense:
            observed = outcome.probabilities or [item.probabilities for item in predictions]
            # Detection is measured under SAE only.
            predictions = [
                replace(prediction, probabilities=probabilities, flagged=None, suspicion=None)
                for prediction, probabilities in zip(predictions, observed, strict=True)
            ]
        perturbed_words = SplicedText.from_text(outcome.perturbed).words
        return Record(
            *cell,
            index=self._task.index,
            label=self._label,
            original=self._text,
            perturbed=outcome.perturbed,
            outcome=outcome.status,
            queries=outcome.queries,
            victim_passes=outcome.victim_passes,
            words=self._original.num_words,
            words_changed=count_changed_words(self._original.words, perturbed_words),
            violations=outcome.violations,
            on_original=predictions[0],
            on_perturbed=predictions[1],
            found_by=outcome.found_by,
            certified=is_certified,
            excluded=outcome.excluded,
        )

    def _run_attack(self, cell: Cell) -> AttackOutcome:
        config, key = self._config, (cell.attack, cell.target)
        if key not in self._outcomes:
            attacker, target = config.attackers[cell.attack], config.models[cell.target]
            self._outcomes[key] = attacker.attack_example(target, self._task, config.seed)
        return self._outcomes[key]

    def _select_worst_case(self, worst_case_cell: Cell) -> AttackOutcome:
        config = self._config
        # Against the bare victim, SAE and TAE are the same attack.
        settings = (
            config.settings[-1:] if worst_case_cell.defense == BARE_VICTIM else config.settings
        )
        cells = (
            (Cell(worst_case_cell.defense, attack, setting), limits)
            for attack, limits in config.worst_cases[worst_case_cell.attack]
            for setting in settings
        )
        return select_worst_case(
            config.models[worst_case_cell.defense],
            self._task.example,
            ((cell, self._run_attack(cell), limits) for cell, limits in cells),
            config.threat_model.criterion(self._label),
            (config.seed, "pick", self._task.index),
        )

    def _is_certified(self, name: str) -> bool | None:
        model, sample_count = self._config.models[name], self._config.certify
        if not (sample_count and isinstance(model, Certifier) and not model.rejects):
            return None
        if name not in self._certified:
            [certificate] = model.certify([self._text], samples=sample_count)
            word_count = self._original.num_words
            radius = min(self._config.threat_model.get_max_changes(word_count), word_count)
            is_correct = certificate.label == self._label
            self._certified[name] = is_correct and certificate.radius >= radius
        return self._certified[name]

    def _get_prediction(self, name: str, text: Text, criterion: Criterion) -> Prediction:
        if (name, text) not in self._predictions:
            with use_seed(self._config.seed, "score", self._task.index, text):
                self._predictions[name, text] = self._query_seeds(self._config.models[name], text)
        prediction, draws = self._predictions[name, text]
        if type(criterion) is Misclassification:
            return prediction
        as_run, *fresh = (bool(criterion.is_adversarial(outputs)[0]) for outputs in draws)
        return replace(prediction, adversarial=as_run, fresh_adversarial=tuple(fresh))

    def _query_seeds(self, model: Victim, text: Text) -> tuple[Prediction, list[ModelOutputs]]:
        """Return the prediction, and the outputs under the run's seed and then each fresh seed."""
        if isinstance(model, Defense):
            [verdict] = model.inspect([text])
            outputs = verdict.to_outputs()
            restored = None if verdict.restored == text else verdict.restored
            detection = verdict.flagged, verdict.score
            prediction = Prediction(verdict.probabilities, (), *detection, restored)
        else:
            outputs = model.query([text])
            prediction = Prediction(tuple(outputs.probabilities[0].tolist()), ())
        seed, seed_count = self._config.seed, self._config.fresh_seeds
        if model.deterministic or not seed_count:
            draws = [outputs] * max(1, seed_count)
        else:
            copies = (reseed_model(model, seed, "fresh", index) for index in range(seed_count))
            draws = [model_copy.query([text]) for model_copy in copies]
        labels = tuple(None if draw.rejected[0] else int(draw.labels[0]) for draw in draws)
        prediction = replace(prediction, fresh_labels=labels, rejected=bool(outputs.rejected[0]))
        return prediction, [outputs, *draws]
