"""Conversion of obfuscated text to the plain text that a reader sees."""
