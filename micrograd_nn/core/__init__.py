"""What ops.py and engine.py stand on. Nothing here imports them, or anything above them."""
