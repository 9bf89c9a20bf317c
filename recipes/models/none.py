"""The bare victim, for `textattack attack --model-from-file`. `TD_MODEL` names another."""

import os

import textattack_defenses as td

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

model = td.load_victim(os.environ.get("TD_MODEL", DEFAULT_MODEL))
