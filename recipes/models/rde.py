"""RDE, for `textattack attack --model-from-file`. It rejects, so it needs our attack files.

`TD_MODEL` names another victim, and `TD_TRAIN` other texts to learn from.
"""

import textattack_defenses as td
from textattack_defenses.evaluation.stock_command import recipe_train, recipe_victim

model = td.RDE(recipe_victim(), seed=0).fit(recipe_train())
