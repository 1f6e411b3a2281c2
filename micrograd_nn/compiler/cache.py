"""A cache that keeps the entries most recently used, for any number of threads.

>>> recent = Recent(1)
>>> recent.put("a", 1), recent.put("b", 2), recent.get("a")
(1, 2, None)
"""

import threading
from collections.abc import Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Recent(Generic[Item]):
    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._items: dict[Hashable, tuple[Hashable, Item]] = {}

    def get(self, key: Hashable) -> Item | None:
        with self._lock:
            if (entry := self._items.pop(key, None)) is None:
                return None
            self._items[entry[0]] = entry
            return entry[1]

    def put(self, key: Hashable, item: Item) -> Item:
        with self._lock:
            self._items[key] = key, item
            if len(self._items) > self._size:
                del self._items[next(iter(self._items))]
        return item
