"""The character, obfuscation and padding threat models, and their searches."""
