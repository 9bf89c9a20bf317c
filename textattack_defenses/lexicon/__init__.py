"""Synonym sources and word frequencies."""
