"""Attack recipes, and the searches, goals and constraints that TextAttack lacks."""
