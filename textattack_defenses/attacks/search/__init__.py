"""TextAttack search methods."""
