"""SlidingWindow, for `textattack attack --model-from-file`.

`TD_MODEL` names another victim, and `TD_TRAIN` other calibration texts.
"""

import os

import textattack_defenses as td

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

victim = td.load_victim(os.environ.get("TD_MODEL", DEFAULT_MODEL))
train = td.load_examples(os.environ.get("TD_TRAIN", "sample"), split="train")
model = td.SlidingWindow(victim, positive_label=1, seed=0).fit(train)
