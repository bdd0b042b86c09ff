"""Files, lines and inline chains in optimised code, against llvm-symbolizer's."""

import re

import pytest

from tests.cli.program import tool
from tests.support import lbrdump, source_lines
from tests.support.paths import ROOT

# Any code with plenty of inlining would do. This needs no C library.
SOURCES = [ROOT / "boot/trace" / name for name in ("decode.c", "capture_read.c", "pt_packets.c")]


def direct_branches(program):
    listing = tool("objdump", "-d", "--no-show-raw-insn", "-j", ".text", program)
    return re.findall(r"^ *([0-9a-f]+):\s+(?:j\w+|call) +([0-9a-f]+) <", listing, re.M)


@pytest.mark.parametrize("compiler", [
    "gcc -gdwarf-5", "gcc -gdwarf-4", "gcc -gdwarf-3", "gcc -gz", "gcc -m32", "gcc -flto",
    "gcc -ffunction-sections", "clang -gdwarf-5", "clang -gdwarf-4",
    # The shortcuts leave these to libdw.
    "gcc -gdwarf-2", "clang -gdwarf64",
])
def test_every_branch_has_llvms_answer(tmp_path, compiler):
    program, text = tmp_path / "program.so", tmp_path / "branches"
    tool(*compiler.split(), "-g", "-O2", "-w", "-ffreestanding", "-nostdlib", "-shared", "-fPIC",
         f"-I{ROOT}", *SOURCES, "-o", program)
    text.write_text(" ".join(f"0x{source}/0x{target}/P/-/-/0"
                             for source, target in direct_branches(program)))
    ours = source_lines.of_report(lbrdump.report("--all", "--brstack", text,
                                                 "--image", f"{program}@0"))
    assert source_lines.disagreements(ours, source_lines.by_llvm(program, list(ours))) == []
    assert len(ours) > 100 and sum(len(chain) > 2 for chain in ours.values()) > 5


DISCARDED = "extern volatile int sink;\nvoid NAME(void) {\n" + "sink++;\n" * 900 + "}\n"
KEPT = DISCARDED + """volatile int sink;
void victim(void) { __builtin_trap(); }
void _start(void) { sink = sink + sink + sink + sink + sink + sink; victim(); }
"""


@pytest.mark.parametrize("other_units", [0, 4])
@pytest.mark.parametrize("compiler, has_lines", [
    ("gcc -gdwarf-5 -gno-column-info", True), ("gcc -gdwarf-4", True),
    ("clang -gno-column-info", True), ("clang -gdwarf64", False)])
def test_a_function_that_the_linker_discarded_lends_no_lines(tmp_path, compiler, has_lines,
                                                             other_units):
    """llvm-symbolizer is misled here, so the lines are counted in the source."""
    sources = [tmp_path / f"unit{number}.c" for number in range(other_units + 1)]
    for source in sources:
        code = KEPT if source == sources[0] else DISCARDED
        source.write_text(code.replace("NAME", source.stem))
    program, text = tmp_path / "program", tmp_path / "branches"
    tool(*compiler.split(), "-g", "-nostdlib", "-static-pie", "-ffunction-sections",
         "-Wl,--gc-sections", *sources, "-o", program)
    ((call, target),) = direct_branches(program)
    text.write_text(f"0x{call}/0x{target}/P/-/-/0")
    ours = source_lines.of_report(lbrdump.report("--brstack", text, "--image", f"{program}@0"))
    last = KEPT.count("\n")
    assert [[line for _, line, _ in chain] for chain in ours.values()] == (
        [[last], [last - 1]] if has_lines else [[], []])
