"""Labelled examples and attack logs, from files and from `datasets`."""
