"""Defenses that pool the victim's scores over random samples of a text."""
