"""A threshold on class 1, for `textattack attack --model-from-file`. `TD_MODEL` names a victim."""

import os

import textattack_defenses as td

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

victim = td.load_victim(os.environ.get("TD_MODEL", DEFAULT_MODEL))
model = td.Threshold(victim, positive_label=1, threshold=0.2)
