"""The classifiers under protection: their interface, backends and loading."""
