"""Defenses that rewrite a text before the victim scores it."""
