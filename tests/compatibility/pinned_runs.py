"""Small seeded runs of every attack and defense.

After an intended change of results, run `python -m tests.compatibility.pinned_runs`.
"""

import contextlib
import json
import warnings
from dataclasses import asdict
from pathlib import Path

import textattack_defenses as td
from tests.support import toys

_STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
RECORDS_PATH = _STORED_DIRECTORY / "pinned-records.jsonl"

_SYNONYMS = toys.SYNONYMS | {"lovely": ["fine", "dull"], "awful": ["bad", "great"], "saw": ["see"]}
_EXAMPLES = [
    ("we saw a good film and a lovely story from the start", 1),
    ("what a dull movie, with an awful cast", 0),
    ("it was a great story", 1),
]
_PADDING = td.Padding(["what a cast this is", "we saw it last night"])
_FITTED_DEFENSES = (
    "rsv:votes=5,protected=0",
    "rsv:votes=9,protected=0,early_stop=true,reject=true",
    "posterior:votes=5",
    "ranmask:votes=5",
    "safer:votes=5",
    "fgws",
    "jaccard",
    "cosine",
    "fgws+rsv:votes=3",
    "sanitize",
    *("rsv:votes=3+advtrain:epochs=1", "advtrain:epochs=1", "freelb:epochs=1", "flooding:epochs=1"),
)
_ATTACKS = (
    *("pwws", "textfooler", "ga:population=4,generations=2", "pso:population=4,iterations=2"),
    *("hla:population=4,generations=2,tries=16", "adaptive", "typos", "bba", "bert-attack"),
    *("random-insert:tries=3", "random-delete:tries=3", "random-substitute:tries=3"),
)
#: The options of `evaluate` for each run. Defenses whose fit rounds differently on another CPU are
#: loaded from the stored samples.
RUNS = {
    **{attack: {"attacks": attack, "defenses": _FITTED_DEFENSES[0]} for attack in _ATTACKS},
    **{
        defense: {"attacks": ["adaptive", "pwws"], "defenses": defense, "worst_case": "also"}
        for defense in (
            *_FITTED_DEFENSES,
            *(f"defenses/{name}" for name in ("disp", "sse", "wdr", "rde")),
        )
    },
    "black box": {"victim": toys.score_sentiment, "attacks": "adaptive", "defenses": []},
    "certified": {"defenses": "safer:size=none,votes=5", "certify": 50},
    **{
        attack: {"attacks": attack, "defenses": "fgws"}
        for attack in ("charmer", "obfuscation", "fixed", "deepwordbug", "pruthi")
    },
    **{
        attack: {"attacks": attack, "defenses": "fgws", "perturbations": _PADDING}
        for attack in ("padding", "evasion")
    },
    **{
        defense: {
            "test": toys.TEST,
            "examples": 2,
            "positive_label": 1,
            "attacks": "padding",
            "defenses": defense,
        }
        for defense in ("window:size=2,size_count=2", "threshold:threshold=0.4")
    },
}


def _drop_unset_fields(items):
    """Drop the unset fields that only a custom criterion sets."""
    return {key: value for key, value in items if "adversarial" not in key or value is not None}


def compute_records(name):
    """Execute one pinned run.

    Args:
        name: A key of `RUNS`.

    Returns:
        Its records as JSON values, with rounded floats.
    """
    with contextlib.chdir(_STORED_DIRECTORY / "format-1"), warnings.catch_warnings():
        warnings.simplefilter("ignore", td.ResultWarning)
        victim = td.load_victim("cnn")
        # In float64, the rounding of a CPU or a batch cannot reorder tied candidates.
        victim.model.double()
        options = {"victim": victim, "test": _EXAMPLES, "train": toys.TRAIN} | RUNS[name]
        limits = {"query_budget": "12/word", "perturbations": options.pop("perturbations", None)}
        threat_model = td.ThreatModel(_SYNONYMS, encoder="encoder", **limits)
        report = td.evaluate(
            **options, synonyms=_SYNONYMS, threat_model=threat_model, fresh_seeds=3, progress=False
        )
    content = json.dumps(
        [asdict(record, dict_factory=_drop_unset_fields) for record in report.records]
    )
    return json.loads(content, parse_float=lambda literal: round(float(literal), 5))


if __name__ == "__main__":
    lines = (
        json.dumps({"run": name, **record}, separators=(",", ":")) + "\n"
        for name in RUNS
        for record in compute_records(name)
    )
    RECORDS_PATH.write_text("".join(lines))
