"""SSE, for `textattack attack --model-from-file`.

`TD_MODEL` names another victim, and `TD_TRAIN` other reference texts.
"""

import textattack_defenses as td
from textattack_defenses.evaluation.stock_command import recipe_train, recipe_victim

model = td.SSE(recipe_victim(), seed=0).fit(recipe_train())
