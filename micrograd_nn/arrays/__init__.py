"""NumPy arrays of Values: `mn.array`, NumPy's protocols, and look-ups."""
