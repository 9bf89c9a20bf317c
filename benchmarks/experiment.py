"""The data, victims, fitted defenses and runs that the benchmarks share, cached on disk."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

import textattack_defenses as td
from textattack_defenses.data.presets import PRESETS
from textattack_defenses.evaluation.fitting import DefenseFitter, build_defense_with_defaults
from textattack_defenses.evaluation.storage.run_directory import to_file_name
from textattack_defenses.seeds import compute_digest

ARCHITECTURES = {
    "cnn": "cnn",
    "bert": "google-bert/bert-base-uncased",
    "roberta": "FacebookAI/roberta-base",
    "distilbert": "distilbert/distilbert-base-uncased",
}
SEED = 0
#: RS&V as its authors' code implements it, which differs from their Algorithm 1.
_DEFENSE_ALIASES = {
    "rsv-code": "rsv:positions=all,pool=probabilities,vocabulary=50000,"
    "replacement_vocabulary=20000,max_distance=0.5"
}


class RunOptions(TypedDict):
    """The keyword arguments of `evaluate` that an `Experiment` determines."""

    examples: int
    seed: int
    fresh_seeds: int
    out: Path


@dataclass(frozen=True)
class Experiment:
    """The configuration and the on-disk cache of a benchmark.

    Args:
        output_directory: Where victims, fitted defenses and runs are cached.
        data_directory: Contains one directory per data set, each with a train file and a test or
            dev file. With None, the data comes from the Hugging Face hub.
        resources: `"portable"` or `"paper"`.
        synonyms: The synonym sources of the defenses and attacks.
        pso_synonyms: The synonym sources of PSO, if they differ.
        example_count: The sample size of each run.
        fresh_seed_count: The number of seeds to score a randomized defense with.
        query_budget: The attacks' query budget.
        encoder_example_count: The training sample size for encoders, or None for all examples.
        encoder_epoch_count: The number of epochs for encoders, or None for the default.
    """

    output_directory: Path
    data_directory: Path | None
    resources: str = "portable"
    synonyms: tuple[str, ...] | None = None
    pso_synonyms: tuple[str, ...] | None = None
    example_count: int = 100
    fresh_seed_count: int = 5
    query_budget: int | str | None = "50/word"
    encoder_example_count: int | None = 2400
    encoder_epoch_count: int | None = 1

    def load_split(self, dataset: str, split: str) -> td.Examples:
        """Load one split of a data set.

        Args:
            dataset: A preset's name, or `"sst2"`.
            split: `"train"` or `"test"`.

        Returns:
            The examples.

        Raises:
            InputError: If `data_directory` has no file for the split.
        """
        if self.data_directory is None:
            sst2_source = f"stanfordnlp/sst2:{'train' if split == 'train' else 'validation'}"
            return td.load_examples(dataset if dataset in PRESETS else sst2_source, split=split)
        directory = self.data_directory / dataset.replace("-", "_")
        stems = ("train",) if split == "train" else ("test", "dev")
        paths = [path for stem in stems for path in sorted(directory.glob(f"{stem}.*"))]
        if not paths:
            raise td.InputError(f"{directory} has no {split} file. Add one, or narrow --datasets.")
        return td.load_examples(paths[0], preset=dataset if dataset in PRESETS else None)

    def load_training_data(self, dataset: str) -> td.Examples:
        """Load the examples to fit defenses on.

        Args:
            dataset: The data set's name.

        Returns:
            The training split, without the texts that are also in the test split.
        """
        return self.load_split(dataset, "train").exclude_texts(self.load_split(dataset, "test"))

    def load_victim(self, dataset: str, architecture: str) -> td.Victim:
        """Load a victim, and train it first if it is not cached.

        Args:
            dataset: The data set's name.
            architecture: A key of `ARCHITECTURES`.

        Returns:
            The trained victim.
        """
        directory = self.output_directory / "victims" / f"{dataset}-{architecture}"
        if not directory.exists():
            is_encoder = architecture != "cnn"
            td.train_victim(
                ARCHITECTURES[architecture],
                self.load_split(dataset, "train"),
                directory,
                examples=self.encoder_example_count if is_encoder else None,
                epochs=self.encoder_epoch_count if is_encoder else None,
                seed=SEED,
            )
        return td.load_victim(directory)

    def load_defense(
        self, spec: str, dataset: str, architecture: str, victim: td.Victim
    ) -> td.Defense:
        """Load a defense, and fit it first if it is not cached.

        Args:
            spec: The defense's name and options, or `"rsv-code"`.
            dataset: The data set to fit on.
            architecture: The architecture of the victim to fit with.
            victim: The model to wrap, which may differ from that victim.

        Returns:
            The fitted defense.
        """
        name = f"{dataset}-{architecture}-{to_file_name(spec)}"
        directory = self.output_directory / "defenses" / name
        if not directory.exists():
            fitting_victim = self.load_victim(dataset, architecture)
            train = self.load_training_data(dataset)
            fitter = DefenseFitter(fitting_victim, train, self._build_threat_model("pwws"), SEED)
            fitter.fit(self.build_defense(spec, dataset, fitting_victim)).save(directory)
        return td.load_defense(directory, victim)

    def build_defense(self, spec: str, dataset: str, victim: td.Victim) -> td.Defense:
        """Build a defense with the paper's options for a data set.

        Args:
            spec: The defense's name and options, or `"rsv-code"`.
            dataset: The data set's name.
            victim: The model to wrap.

        Returns:
            The unfitted defense.
        """
        return build_defense_with_defaults(
            _DEFENSE_ALIASES.get(spec, spec),
            victim,
            seed=SEED,
            synonyms=self.synonyms,
            resources=self.resources,
            preset=dataset if dataset in PRESETS else None,
        )

    def run_attack(
        self,
        dataset: str,
        architecture: str,
        attack: str,
        defenses: tuple[str, ...],
        setting: str = "sae",
        max_perturbed: float | None = td.ThreatModel.max_perturbed,
    ) -> td.Report:
        """Evaluate defenses against one attack. A finished run is loaded, not repeated.

        Args:
            dataset: The data set's name.
            architecture: A key of `ARCHITECTURES`.
            attack: The attack's name.
            defenses: Each defense's name and options.
            setting: `"sae"` or `"tae"`.
            max_perturbed: The fraction of words that may change, or None for no limit.

        Returns:
            The run's report.
        """
        victim = self.load_victim(dataset, architecture)
        threat_model = replace(self._build_threat_model(attack), max_perturbed=max_perturbed)
        name = f"{dataset}-{architecture}-{attack}-{setting}"
        return td.evaluate(
            victim,
            self.load_split(dataset, "test"),
            defenses={
                spec: self.load_defense(spec, dataset, architecture, victim) for spec in defenses
            },
            attacks=[attack],
            settings=[setting],
            threat_model=threat_model,
            **self.get_run_options(name, defenses, threat_model.describe()),
        )

    def get_run_options(self, name: str, *cache_keys: object) -> RunOptions:
        """Get the options of a run, with a separate directory for each configuration.

        Args:
            name: The prefix of the run directory's name.
            *cache_keys: The values, other than the sample size and the seed count, that affect
                the run's results.

        Returns:
            Keyword arguments for `evaluate`.
        """
        digest = compute_digest(self.example_count, self.fresh_seed_count, cache_keys)[:6]
        return {
            "examples": self.example_count,
            "seed": SEED,
            "fresh_seeds": self.fresh_seed_count,
            "out": self.output_directory / "runs" / f"{name}-{digest}",
        }

    def _build_threat_model(self, attack: str) -> td.ThreatModel:
        synonyms = (attack == "pso" and self.pso_synonyms) or self.synonyms
        return td.ThreatModel(synonyms, resources=self.resources, query_budget=self.query_budget)
