"""Tables 1 to 7 of the paper on SSE, CosineDefender and JaccardDefender (Abd El-Aziz et al.)."""
