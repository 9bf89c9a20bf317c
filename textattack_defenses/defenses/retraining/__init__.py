"""Defenses that fine-tune a copy of the victim."""
