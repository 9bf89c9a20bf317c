"""The `Defense` base class, its families, and one module per defense."""
