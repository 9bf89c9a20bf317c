"""Synonyms that only an attacker uses, because they depend on the original text."""
