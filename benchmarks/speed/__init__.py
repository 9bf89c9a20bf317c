"""Timings compared with stock TextAttack, with and without dynamic padding."""
