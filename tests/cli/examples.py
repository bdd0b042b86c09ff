"""Captures of a few hand-written functions, for the exports and the HTML report."""

from dataclasses import dataclass, replace
from pathlib import Path

from tests.cli.program import tool
from tests.support import captures

BASE = 0xffffffff81000000
HOSTILE = "</text></title></pre><script>window.hacked=1</script><img src=//a.invalid/>\"'&amp;%s\\"

# A label that starts with a dot is no symbol of the stripped program.
SOURCE = """
    .globl _start
_start:     nop
.start_call: call outer
.start_back: call fatal
outer:      nop
.outer_call: call leaf
.outer_ind: call __x86_indirect_thunk_rax
.outer_tail: jmp tail
tail:       nop
.tail_ret:  jmp __x86_return_thunk
leaf:       nop
.leaf_ret:  ret
__x86_indirect_thunk_rax: call .overwrite
            int3
.overwrite: mov %rax, (%rsp)
.thunk_ret: ret
__x86_return_thunk: ret
idle:       pause
.idle_jump: jmp idle
fatal:      nop
.trap:      ud2
"""
ROUTE = """.start_call>outer .outer_call>leaf .leaf_ret>.outer_ind
    .outer_ind>__x86_indirect_thunk_rax __x86_indirect_thunk_rax>.overwrite .thunk_ret>leaf
    .leaf_ret>.outer_tail .outer_tail>tail .tail_ret>__x86_return_thunk
    __x86_return_thunk>.start_back .start_back>fatal"""


def line_of(label: str) -> int:
    return SOURCE[:SOURCE.index(f"{label}:")].count("\n") + 1


@dataclass
class Example:
    """CPU 0 idles. CPU 2 takes ROUTE to a trap, and its LBR holds the last four branches."""

    program: Path
    at: dict[str, int]

    @property
    def capture(self) -> Path:
        return self.program.with_name("example.lbr")

    @property
    def symbols(self) -> list[str]:
        return ["--image", f"{self.program}@0"]

    @property
    def inputs(self) -> list[object]:
        return [*self.symbols, self.capture]

    def branches(self, route: str = ROUTE) -> captures.Branches:
        return [tuple(self.at[label] for label in hop.split(">")) for hop in route.split()]


def bts_of(branches: captures.Branches, cpu: int) -> list[captures.Record]:
    return [replace(record, cpu=cpu) for record in captures.bts(branches)]


def build(folder: Path, leaf_name: bytes = b"leaf", source_name: str = "example.S") -> Example:
    source, program = folder / source_name, folder / "example"
    source.write_text(SOURCE)
    tool("gcc", "-g", "-nostdlib", "-static", f"-Wl,-Ttext={BASE:#x}", source, "-o", program)
    example = Example(program, {name: int(value, 16) for value, _, name
                                in map(str.split, tool("nm", program).splitlines())})
    tool("objcopy", "--wildcard", "--strip-symbol=.*",
         "--redefine-sym", "leaf=" + leaf_name.decode(errors="surrogateescape"), program)
    captures.write(example.capture, [
        captures.harvest(cpus=3), captures.lbr(example.branches(".idle_jump>idle") * 8),
        captures.lbr(example.branches()[-4:], cpu=2), *bts_of(example.branches(), 2)])
    return example


def pairs_of_brstack(text: str) -> list[captures.Branches]:
    """For each line, its branches, oldest first."""
    return [[tuple(int(address, 16) for address in entry.split("/")[:2])
             for entry in reversed(line.split())] for line in text.splitlines()]


def query(database: Path, sql: str) -> list[list[str]]:
    """Through SQLite's own shell."""
    output = tool("sqlite3", "-bail", "-readonly", "-ascii", database, sql)
    return [row.split("\x1f") for row in output.split("\x1e")[:-1]]


def pairs_of_database(database: Path, where: str = "1") -> captures.Branches:
    return [(int(source, 16), int(target, 16)) for source, target in query(
        database, "SELECT printf('%x', from_address), printf('%x', to_address) FROM branches "
        f"JOIN traces ON id = trace WHERE {where} ORDER BY trace, number")]
