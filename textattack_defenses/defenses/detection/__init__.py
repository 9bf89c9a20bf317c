"""Defenses that flag or reject a text, and keep the victim's scores."""
