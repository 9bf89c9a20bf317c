"""PosteriorVote, for `textattack attack --model-from-file`. `TD_MODEL` names another victim."""

import textattack_defenses as td
from textattack_defenses.evaluation.stock_command import recipe_victim

model = td.PosteriorVote(recipe_victim(), seed=0)
