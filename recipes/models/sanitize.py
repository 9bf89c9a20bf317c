"""Sanitizer, for `textattack attack --model-from-file`. `TD_MODEL` names another victim."""

import os

import textattack_defenses as td

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

victim = td.load_victim(os.environ.get("TD_MODEL", DEFAULT_MODEL))
model = td.Sanitizer(victim, seed=0)
