"""Scoring of labelled or paired texts, without an attack."""
