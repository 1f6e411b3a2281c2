"""What a first reading of `ops.py` and `engine.py` can skip."""
