"""What stands on `Value`: a read-only view of the graph, walks over it, tapes and primitives."""

from . import pickling, primitives  # noqa: F401, as each registers itself
