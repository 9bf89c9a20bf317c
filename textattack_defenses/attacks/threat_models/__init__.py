"""What an attacker may submit, and what counts as a success."""
