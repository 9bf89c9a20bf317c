"""TextAttack constraints."""
