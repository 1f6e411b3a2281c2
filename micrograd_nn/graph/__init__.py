"""What stands on `Value`: a read-only view of the graph, walks over it, tapes and primitives."""
