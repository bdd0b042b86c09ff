"""Turns a case's directives into the records of a capture, as docs/formats.md specifies them."""

import struct
from dataclasses import dataclass, field, replace
from pathlib import Path

from tests.scripts.runner import packets
from tests.scripts.runner.machine import Machine
from tests.scripts.runner.program import Program, expand_repeats
from tests.support import captures
from tests.support.captures import Record

LINUX, OOPS = 17, 19
KERNEL_BASE = 1 << 24
RAM_SURVIVED, HAS_RESET_STATUS, PANIC_LOGGED = 1, 2, 46
AMD_RESETS = {"button": 1 << 16, "shutdown": 1 << 23}
UNCLEAR, UNCLEAR_REASONS = 4, {"requested": 43, "unfinished": 45, "unseen": 47, "ran-on": 55}
ENDINGS = ["unknown", "reset", "exit-boot-services", "frozen", "overwritten"]
FILTERS = {"none": 0, "kernel": 1, "user": 2, "calls": 4}
CAUSES = ["oops", "panic", "emergency-restart"]
LBR_TYPES = ["jcc", "ind_jmp", "jmp", "ind_call", "call", "ret", "", "", "other"]
OOPS_IS_PAGE_FAULT = 4
PT_CHUNK_SIZE = 16 << 10


@dataclass
class Trace:
    words: list[str] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)

    def add(self, text: str) -> "Trace":
        words = expand_repeats(text)
        self.words += [word for word in words if "=" not in word]
        self.options |= dict(word.split("=") for word in words if "=" in word)
        return self

    def summary(self) -> bytes:
        kept = FILTERS[self.options.get("filter", "none")]
        return struct.pack("<H2B20x2I", 0, kept, kept,
                           ENDINGS.index(self.options.get("ended", "reset")), 0)


def branch_of(word: str, program: Program) -> tuple[int, int]:
    """A gap is a record of zeros, which is what a lost cache line leaves."""
    ends = "0>0" if word == "gap" else word.partition(":")[0]
    source, target = map(program.address, ends.split(">"))
    return source, target


def lbr(trace: Trace, program: Program) -> list[Record]:
    """Architectural if the branches have types, and otherwise a legacy one of format 5."""
    branches = [branch_of(word, program) for word in trace.words]
    exception = branch_of(trace.options.get("last-exception", "gap"), program)
    if ":" in trace.words[0]:
        layout, top = (2, 0, 48, 1), 0
        tail = b"".join(struct.pack("<3Q", *branch, LBR_TYPES.index(word.split(":")[1]) << 56)
                        for word, branch in reversed(list(zip(trace.words, branches))))
    else:
        layout, top, tail = (1, 5, 48, 0), len(branches) - 1, captures.entries(branches)
    state = struct.pack("<4B3I4Q", *layout, 0, len(branches), top, 0, *exception, 0)
    return [Record(captures.LBR, trace.summary() + state, tail)]


def bts(trace: Trace, program: Program) -> list[Record]:
    head, *chunks = captures.bts([branch_of(word, program) for word in trace.words])
    return [replace(head, head=trace.summary() + head.head[len(trace.summary()):]), *chunks]


def pt_stream(trace: Trace, program: Program) -> bytes:
    encoded = {word: packets.encode(word, program) for word in set(trace.words)}
    return b"".join(map(encoded.get, trace.words))


def pt(trace: Trace, program: Program) -> list[Record]:
    """A trace that the shim found running has all its packets."""
    stream = pt_stream(trace, program)
    is_running = trace.options.get("tail") != "lost"
    doubtful = len(stream) - stream.rfind(b"\x02\x82" * 8) if "end" in trace.options else 0
    head = trace.summary() + struct.pack("<48xQ24xQ4xI", is_running, len(stream), doubtful)
    return [Record(captures.PT, head),
            *(Record(captures.PT_CHUNK, struct.pack("<Q", len(stream) - end),
                     stream[max(end - PT_CHUNK_SIZE, 0):end])
              for end in range(len(stream), 0, -PT_CHUNK_SIZE))]


RECORDERS = {"lbr": lbr, "bts": bts, "pt": pt}


class Capture:
    """Gathers the records. Most methods take the text of the directive of their name."""

    def __init__(self, program: Program):
        self.program = program
        self.current_cpu, self.cpu_count = 0, 1
        self.traces: dict[tuple[int, str], Trace] = {}
        self.others: list[Record] = []
        self.machine = Machine(program)
        self.reset_cause = ""

    def cpu(self, text: str) -> None:
        self.current_cpu = self.machine.current_cpu = int(text)
        self.cpu_count = max(self.cpu_count, self.current_cpu + 1)

    def trace(self, recorder: str, text: str) -> None:
        self.traces.setdefault((self.current_cpu, recorder), Trace()).add(text)

    def memory(self, text: str) -> None:
        if not text:
            self.others.append(captures.code(self.program.base + self.program.bias,
                                             self.program.text.ljust(256, b"\xcc")))
            return
        place, *content = expand_repeats(text)
        self.others.append(captures.code(self.program.address(place),
                                         bytes.fromhex("".join(content))))

    def image(self, text: str) -> None:
        name, place, size = text.split()
        self.others.append(captures.image(name.encode(), self.program.address(place), int(size, 0)))

    def reset(self, text: str) -> None:
        self.reset_cause = text

    def linux(self, text: str) -> None:
        place = struct.pack("<4Q", KERNEL_BASE, 1 << 26, self.program.base - KERNEL_BASE, 0)
        self.others.append(Record(captures.KERNEL, place))
        if text == "lbrhook":
            self.others.append(Record(LINUX, b"", struct.pack("<4I", *range(4))))

    def oops(self, text: str) -> None:
        note = Trace().add(text)
        options = note.options
        head = struct.pack(
            "<Q4I3Q48x16s128s", 1, self.current_cpu, CAUSES.index(options.get("cause", "oops")),
            OOPS_IS_PAGE_FAULT * ("address" in options), 0, int(options.get("error", "0"), 0),
            self.program.address(note.words[0]), self.program.address(options.get("address", "0")),
            b"sh", " ".join(note.words[1:]).encode())
        self.others.append(Record(OOPS, head, bytes(64 * 24)))

    def write(self, path: Path) -> list[object]:
        """Returns the arguments that give it to lbrdump."""
        path.parent.mkdir(exist_ok=True)
        trace = self.traces.get((0, "pt"))
        if trace and trace.options.get("file") == "raw":
            path.write_bytes(pt_stream(trace, self.program))
            return ["--pt", path]
        return [captures.write(path, self.records())]

    def harvest(self) -> Record:
        record = captures.harvest(cpus=self.cpu_count)
        head = bytearray(record.head)
        if self.reset_cause == "logged-panic":
            struct.pack_into("<I", head, 8, PANIC_LOGGED)
        elif self.reset_cause == "ram-lost":
            head[12] &= ~RAM_SURVIVED
        elif self.reset_cause in UNCLEAR_REASONS:
            struct.pack_into("<2I", head, 4, UNCLEAR, UNCLEAR_REASONS[self.reset_cause])
        elif self.reset_cause:
            head[12] |= HAS_RESET_STATUS
            struct.pack_into("<I", head, 32, AMD_RESETS[self.reset_cause])
        return replace(record, head=bytes(head))

    def records(self) -> list[Record]:
        """A CPU's APIC id is its number."""
        return [self.harvest(),
                *(Record(captures.CPU, struct.pack("<I", cpu), cpu=cpu)
                  for cpu in range(self.cpu_count)),
                *(replace(record, cpu=cpu) for (cpu, recorder), trace in self.traces.items()
                  for record in RECORDERS[recorder](trace, self.program)),
                *self.others, *self.machine.records()]
