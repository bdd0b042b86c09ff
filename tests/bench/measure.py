"""Times commands beside each other, and words the result."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

ROUNDS = 5

Command = Sequence[object]


@dataclass
class Cost:
    seconds: float
    megabytes: float  # the peak of resident memory


@dataclass
class Row:
    work: str
    ours: float
    peer: float
    unit: str
    most: float | None  # the target, as ours over the peer's

    def __str__(self) -> str:
        if self.most is None:
            return f"{self.work}: {self.ours:,.0f} {self.unit}"
        ratio = self.ours / self.peer
        return (f"{self.work}: {self.ours:.4g} against {self.peer:.4g} {self.unit}, "
                f"{ratio:.3f} times; the target of {self.most:.3g} is "
                f"{'met' if ratio <= self.most else 'MISSED'}")


def cost_of(command: Command) -> Cost:
    """Through GNU time, since a child of Python starts with Python's own peak of memory."""
    reader, writer = os.pipe()
    start = time.perf_counter()
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", "-o", f"/dev/fd/{writer}", *map(str, command)],
        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, pass_fds=[writer], text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    seconds = time.perf_counter() - start
    os.close(writer)
    with os.fdopen(reader) as report:
        return Cost(seconds, int(report.read()) / 1024)


def medians(*commands: Command, rounds: int = ROUNDS,
            before_each: Callable[[], None] = lambda: None) -> list[Cost]:
    """The commands take turns, so that they meet the same load. A first round warms the caches."""
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(1 + rounds):
        for command, own in zip(commands, costs):
            before_each()
            own.append(cost_of(command))
    return [Cost(statistics.median(cost.seconds for cost in own[1:]),
                 statistics.median(cost.megabytes for cost in own[1:])) for own in costs]
