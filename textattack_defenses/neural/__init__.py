"""Inference and training for the neural networks that victims, defenses and attacks share."""
