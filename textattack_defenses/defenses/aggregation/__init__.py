"""Defenses that turn a filter's scores into its decision."""
