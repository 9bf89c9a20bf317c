"""The adaptive attack's components, for any TextAttack search. See docs/extending/attacks.md."""

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.constraints.limits import LeftAlone, content_words_once
from textattack_defenses.attacks.goals.confirming_goal import ConfirmingGoal
from textattack_defenses.attacks.resubmission import resubmission_success
from textattack_defenses.attacks.search.ballot_search import BallotSearch
from textattack_defenses.attacks.search.probing_search import ProbingSearch
from textattack_defenses.attacks.search.racing_search import RacingSearch
from textattack_defenses.attacks.search.saliency import GradientGuidedSearch, gradient_saliency
from textattack_defenses.attacks.search.staged_search import CheapFirst, Stage
from textattack_defenses.attacks.search.surrogate_search import SurrogateSearch
from textattack_defenses.attacks.transformations.synonym_swap import SynonymSwap
from textattack_defenses.attacks.views import Averaged, Softened, shared_draws

__all__ = [
    "Averaged",
    "BallotSearch",
    "BoundedAttack",
    "CheapFirst",
    "ConfirmingGoal",
    "GradientGuidedSearch",
    "LeftAlone",
    "ProbingSearch",
    "RacingSearch",
    "Softened",
    "Stage",
    "SurrogateSearch",
    "SynonymSwap",
    "content_words_once",
    "gradient_saliency",
    "resubmission_success",
    "shared_draws",
]
