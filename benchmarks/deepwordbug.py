"""TextAttack's DeepWordBug, for `--attack benchmarks/deepwordbug.py`."""

from textattack.attack_recipes import DeepWordBugGao2018

attack = DeepWordBugGao2018
