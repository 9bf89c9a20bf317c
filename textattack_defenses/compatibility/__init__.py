"""Workarounds for dependencies. Each module names the behaviour that it works around."""
