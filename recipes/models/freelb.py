"""FreeLB, for `textattack attack --model-from-file`.

`TD_MODEL` names another victim. It is retrained on each start, on `TD_TRAIN`.
To train once, use `textattack-defenses fit`.
"""

import os

import textattack_defenses as td

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

victim = td.load_victim(os.environ.get("TD_MODEL", DEFAULT_MODEL))
train = td.load_examples(os.environ.get("TD_TRAIN", "sample"), split="train")
model = td.build_defense("freelb", victim, seed=0).fit(train)
