"""TextAttack transformations."""
