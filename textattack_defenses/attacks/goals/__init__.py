"""TextAttack goal functions."""
