"""Tokenization, edits that preserve case and spacing, sentence pairs and text files."""
