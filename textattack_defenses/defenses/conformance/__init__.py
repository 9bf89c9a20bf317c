"""`check_defense`, and the sample victim that it runs on."""
