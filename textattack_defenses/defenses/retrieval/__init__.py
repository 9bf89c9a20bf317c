"""Restorers that match a text against reference texts."""
