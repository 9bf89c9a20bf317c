"""Run directories and TextAttack logs."""
