"""A kernel is called as `kernel(work, table, lanes)`, and this is the form of its table.

`work` holds every number, and `lanes` is how many rows are in flight. The table says where the
step's operands lie in `work`: it has one record for each piece of work, and lists of any length,
which a record names by where they start and stop. A record is a NamedTuple, which holds integers
when it is written and registers when the kernel reads it.

>>> table = Table()
>>> table.add((100, *table.put([7, 8, 9])))
>>> table.numbers()
[5, 8, 7, 8, 9, 100, 2, 5]
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .builder import Function, Reg

Record = TypeVar("Record")
FIRST_LIST = 2  # where in a table it starts


class Table:
    """It begins with where its records start and stop."""

    def __init__(self) -> None:
        self._lists, self._records = [0] * FIRST_LIST, list[int]()

    def put(self, numbers: Iterable[int]) -> tuple[int, int]:
        start = len(self._lists)
        self._lists.extend(numbers)
        return start, len(self._lists)

    def add(self, *records: Iterable[int]) -> None:
        for record in records:
            self._records += record

    def __bool__(self) -> bool:
        return bool(self._records)

    def numbers(self) -> list[int]:
        numbers = self._lists + self._records
        numbers[:FIRST_LIST] = len(self._lists), len(numbers)
        return numbers


def kernel(name: str, pointer: str = "ptr noalias") -> tuple[Function, Reg, Reg, Reg]:
    """A new function, and its `work`, `table` and `lanes`."""
    f = Function(name, work=pointer, table=pointer, lanes="i64")
    work, table, lanes = f.args
    return f, work, table, lanes


@contextmanager
def each_record(table: Reg, length: Any) -> Iterator[Reg]:
    """Loop over the records, of which there is at least one."""
    with table.f.loop(table[0], table[1], length) as records:
        yield table + records.index


def run_steps(work: Reg, steps: Reg, lanes: Any) -> None:
    """A list of steps is a run of (kernel's address, length, table...) that ends with a 0."""
    f = work.f
    with f.when(steps[0].test("ne", 0)), f.repeat(steps) as state:
        step = state[0]
        f.call(step.load(1, "ptr").name, work, step + 2, f.whole(lanes))
        following = step + step[1]
        state[:] = [following, following[0].test("ne", 0)]


def size(kind: Any) -> int:
    return len(kind._fields)


def read(kind: Callable[..., Record], place: Reg) -> Record:
    """The record that lies here. A field that is not used costs nothing."""
    return kind(*(place[i] for i in range(size(kind))))
