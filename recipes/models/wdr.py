"""WDR, for `textattack attack --model-from-file`.

It rejects inputs, so it requires an attack from `recipes/attacks/`.
`TD_MODEL` names another victim. Each start attacks part of `TD_TRAIN` to generate training data.
To do that once, use `textattack-defenses fit`.
"""

import os

import textattack_defenses as td

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

victim = td.load_victim(os.environ.get("TD_MODEL", DEFAULT_MODEL))
train = td.load_examples(os.environ.get("TD_TRAIN", "sample"), split="train")
# WDR trains only on validation texts, and the sample has few.
train, validation = train.split(0.9, seed=0)
# `fit` sets the threshold on the second half of this split, which must not be attacked.
targets, _ = validation.split(0.5, seed=0)
report = td.evaluate(victim, targets, defenses=[], settings="sae", examples=500, progress=False)
attacked = [
    (record.perturbed, record.label) for record in report.records if record.outcome == "successful"
]
model = td.WDR(victim, seed=0).fit(train, validation, attacked)
