"""Save a sample of every stored format, which the tests load in every later release.

Run it once per format version, as `python scripts/store_format_samples.py tests/stored/format-1`.
"""

import contextlib
import json
import string
import sys
from pathlib import Path

import transformers

import textattack_defenses as td
from textattack_defenses.defenses.conformance.sample_victim import SAMPLE_TEXTS, build_sample_data
from textattack_defenses.defenses.registry import DEFENSES
from textattack_defenses.seeds import seed_global_generators
from textattack_defenses.specs import get_option_names

_SYNONYMS = {"good": ["fine", "estimable"], "dull": ["tedious", "bad"], "film": ["movie"]}
#: Options that minimize the size of the saved defenses.
_DEFENSE_OPTIONS = {
    "synonyms": _SYNONYMS,
    "training_words": 200,
    "examples": 40,
    "dimensions": 4,
    "votes": 5,
    "positive_label": 1,
}


def _save_encoder(directory: Path) -> None:
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    directory.mkdir()
    (directory / "vocab.txt").write_text("\n".join(vocabulary))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 64}
    config = transformers.BertConfig(
        len(vocabulary), num_hidden_layers=1, num_attention_heads=1, initializer_range=0.5, **sizes
    )
    with seed_global_generators("encoder"):
        transformers.BertModel(config).save_pretrained(directory)
    transformers.BertTokenizerFast(directory / "vocab.txt").save_pretrained(directory)


def _store_samples() -> None:
    train, attacked = build_sample_data()
    _save_encoder(Path("encoder"))
    td.train_victim("encoder", train, "transformer", epochs=1)
    td.train_victim("cnn", train, "cnn", vectors="encoder", epochs=10, learning_rate=0.01)
    expected = {
        name: td.load_victim(name)(SAMPLE_TEXTS).tolist() for name in ("transformer", "cnn")
    }
    victim = td.load_victim("cnn")
    victim.bare.source = "cnn"
    for name in [*DEFENSES, "jaccard+rsv"]:
        all_options = _DEFENSE_OPTIONS | ({} if name == "cosine" else {"encoder": "encoder"})
        supported_names = {
            option for layer in name.split("+") for option in get_option_names(DEFENSES[layer])
        }
        options = {
            option: value for option, value in all_options.items() if option in supported_names
        }
        defense = td.build_defense(name, victim, seed=0, **options).fit(train, attacked=attacked)
        defense.save(f"defenses/{name}")
        verdicts = defense.inspect(SAMPLE_TEXTS)
        expected[f"defenses/{name}"] = [
            [*verdict.probabilities, verdict.score] for verdict in verdicts
        ]
    Path("expected.json").write_text(json.dumps({"texts": SAMPLE_TEXTS, "answers": expected}))
    td.audit(
        victim,
        train,
        defenses="rsv:votes=3",
        attacks="pwws",
        settings="tae",
        synonyms=_SYNONYMS,
        threat_model=td.ThreatModel(_SYNONYMS),
        examples=2,
        out="run",
    )


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    with contextlib.chdir(sys.argv[1]):
        _store_samples()
