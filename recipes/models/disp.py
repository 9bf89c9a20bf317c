"""DISP, for `textattack attack --model-from-file`. `TD_MODEL` names another victim.

It trains on each start, on `TD_TRAIN`. To train once, use `textattack-defenses fit`.
"""

import textattack_defenses as td
from textattack_defenses.evaluation.stock_command import recipe_train, recipe_victim

model = td.DISP(recipe_victim(), seed=0).fit(recipe_train())
