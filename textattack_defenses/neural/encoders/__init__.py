"""Pretrained encoders of tokens, words and sentences."""
