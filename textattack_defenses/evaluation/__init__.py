"""Evaluation under SAE and TAE, its metrics, and the run directory."""
