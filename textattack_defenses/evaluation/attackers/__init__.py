"""Adapters that run a TextAttack attack, or replay a log, on one example."""
