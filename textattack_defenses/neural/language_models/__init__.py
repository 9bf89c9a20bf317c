"""Language models that score candidate words."""
