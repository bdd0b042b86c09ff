"""C++ and Rust names in every output. c++filt is the judge, and objdump gives the calls."""

import html
import json
import re
import struct
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cli import examples
from tests.cli.program import tool
from tests.support import captures, lbrdump
from tests.support.multiboot import KERNELS

MANGLED = re.compile(r"\b_(Z|R)[A-Z]")
SAMPLE = 20


def demangled(symbol: str, *options: str) -> str:
    return tool("c++filt", *options, symbol).strip()


@dataclass
class Kernel:
    """A capture with each direct call of a kernel, in the order of a depth-first walk."""

    path: Path
    capture: Path
    callees: dict[int, str]

    @property
    def symbols(self) -> list[str]:
        return ["--image", f"{self.path}@0"]

    @property
    def inputs(self) -> list[object]:
        return [*self.symbols, self.capture]

    @property
    def names(self) -> set[str]:
        return {demangled(symbol, "-i") for symbol in self.callees.values()}


def calls_by_function(path: Path) -> dict[str, list[tuple[int, int, str]]]:
    calls = {}
    for line in tool("objdump", "-d", "--no-show-raw-insn", "-j", ".text", path).splitlines():
        if heading := re.match(r"\w+ <(.*)>:", line):
            own = calls[heading[1]] = []
        elif call := re.match(r" *(\w+):\s+call +(\w+) <(.*)>", line):
            own.append((int(call[1], 16), int(call[2], 16), call[3]))
    return calls


@pytest.fixture(scope="module", params=["cpp", "rust_legacy", "rust_v0"])
def kernel(request, tmp_path_factory) -> Kernel:
    path = KERNELS / f"{request.param}.elf"
    calls = calls_by_function(path)

    def walk(function):
        return [each for call in calls[function] for each in [call, *walk(call[2])]]

    route = walk("kernel_main")
    samples = [captures.Record(SAMPLE, struct.pack("<QIIQ136x", time, 0, 1, target))
               for time, (_, target, _) in enumerate(route)]
    capture = captures.write(tmp_path_factory.mktemp("kernel") / "captures/000001.lbr", [
        captures.harvest(), *captures.bts([call[:2] for call in route]), *samples])
    return Kernel(path, capture, {target: symbol for _, target, symbol in route})


def test_json_keeps_the_symbol_and_adds_the_name(kernel):
    branches = lbrdump.trace_of(lbrdump.report("--all", *kernel.inputs), "bts")["branches"]
    assert {lbrdump.address_of(branch["to"]): (branch["to"]["symbol"], branch["to"]["demangled"])
            for branch in branches} == {address: (symbol, demangled(symbol, "-i"))
                                        for address, symbol in kernel.callees.items()}
    assert branches[0]["from"]["symbol"] == "kernel_main" and "demangled" not in branches[0]["from"]


@pytest.mark.parametrize("view", [[], ["--all"], ["--calls"], ["--all", "--insns"]], ids=str)
def test_text_is_demangled_and_keeps_its_columns(kernel, view):
    text = lbrdump.text(*view, *kernel.inputs)
    assert "toy::" in text and not MANGLED.search(text)
    assert len({line.index(" -> ") for line in text.splitlines()
                if line.startswith("    call ")}) == (view != ["--calls"])
    assert max(len(line) for line in text.splitlines() if "/" not in line) <= (
        160 if "--all" in view else 120)


def test_list_diff_and_samples_are_demangled(kernel):
    for command in (["list", kernel.capture.parent], ["diff", kernel.capture, kernel.capture],
                    ["samples", kernel.capture]):
        text = lbrdump.text(*command, *kernel.symbols)
        assert "::" in text and not MANGLED.search(text), text
    shared = lbrdump.report("diff", kernel.capture, *kernel.inputs)["common_functions"]
    assert kernel.names <= set(shared)


def test_exports_hold_whole_names(kernel, tmp_path):
    lbrdump.text("export", "--format", "sqlite", "-o", tmp_path / "db", *kernel.inputs)
    assert examples.query(tmp_path / "db", "SELECT name, demangled FROM symbols "
                          "WHERE demangled NOT NULL ORDER BY name") == [
        [symbol, demangled(symbol, "-i")] for symbol in sorted(kernel.callees.values())]
    assert kernel.names == {row[0] for row in examples.query(
        tmp_path / "db", "SELECT to_name FROM named_branches")}
    events = json.loads(lbrdump.text("export", "--format", "perfetto", *kernel.inputs))
    assert kernel.names <= {event["name"] for event in events["traceEvents"]}


def test_html_shortens_labels_and_keeps_whole_names_in_tooltips(kernel):
    page = lbrdump.text("report", *kernel.inputs)
    assert not MANGLED.search(page)
    tooltips = html.unescape(" ".join(re.findall(r"<title>(.*?)</title>", page)))
    assert all(name in tooltips for name in kernel.names)
    shown = re.findall(r'<span class="name"[^>]*>(.*?)</span>', page)
    assert shown and max(len(html.unescape(name)) for name in shown) <= 40


def test_a_map_is_demangled_too(kernel, tmp_path):
    (tmp_path / "map").write_text(tool("nm", kernel.path))
    text = lbrdump.text("--all", "--map", f"{tmp_path}/map@0", kernel.capture)
    assert "toy::" in text and not MANGLED.search(text)


def test_options_take_every_spelling(kernel):
    shown = {int(address, 16): name for name, address in re.findall(
        r"-> (.*?)  +\S+:\d+ +0x\w+ -> (0x\w+)", lbrdump.text("--all", *kernel.inputs))}
    address, symbol = max(kernel.callees.items(), key=lambda callee: len(callee[1]))
    for name in {symbol, demangled(symbol), demangled(symbol, "-i"), demangled(symbol, "-i", "-p"),
                 shown[address]}:
        assert lbrdump.text("filter", *kernel.symbols, name).startswith(f"pt-filter {address:#x}-")
        assert re.search(rf"^ >>.* -> {address:#x}",
                         lbrdump.text("--around", name, *kernel.inputs), re.M)
        samples = lbrdump.report("samples", "--at", f"{name}+0", *kernel.inputs)["samples"]
        assert {lbrdump.address_of(sample["ip"]) for sample in samples} == {address}


@pytest.mark.parametrize("kernel", ["cpp"], indirect=True)
def test_overloads_and_operators_can_be_named(kernel):
    address_of = {demangled(symbol): address for address, symbol in kernel.callees.items()}
    result = lbrdump.run("filter", *kernel.symbols, "toy::sched::charge")
    assert "2 symbols have that name" in result.stderr
    for name in ("toy::sched::charge(long)", "toy::sched::Ticks::operator<<(int)",
                 "toy::sched::Ticks::operator+=(unsigned int)"):
        samples = lbrdump.report("samples", "--at", name, *kernel.inputs)["samples"]
        assert {lbrdump.address_of(sample["ip"]) for sample in samples} == {address_of[name]}


def leaf_of(folder: Path, symbol: str) -> tuple[dict, str]:
    """The JSON's place and the text's name for a function of that symbol."""
    example = examples.build(folder, symbol.encode())
    branches = lbrdump.trace_of(lbrdump.report("--all", *example.inputs), "bts", cpu=2)["branches"]
    text = lbrdump.text("--all", *example.inputs)
    return branches[1]["to"], re.search(r"call +outer\+0x1 +-> (.*?) +example.S", text)[1]


@pytest.mark.parametrize("symbol, shown", [
    ("_ZN2os4initEv", "os::init()"),
    ("_ZN6memory9Allocator8allocateEmmmm.cold", "memory::Allocator::allocate.cold"),
    ("_ZN2os6StreamlsINS_6VectorINS_6StringEEEEEvT_", "os::Stream::operator<< <...>"),
    ("_ZN4core3ptr46drop_in_place$LT$alloc..vec..Vec$LT$u8$GT$$GT$17h0123456789abcdefE",
     "core::ptr::drop_in_place<...>"),
    ("_RNvNtCs1234_6kernel5print11call_printk.llvm.42", "kernel::print::call_printk"),
    ("_RNvCs1234_2osu9gre_6ka8i", "os::größe")])
def test_a_name_is_shortened_only_as_far_as_it_must_be(tmp_path, symbol, shown):
    place, name = leaf_of(tmp_path, symbol)
    assert (place["demangled"], name) == (demangled(symbol, "-i"), shown)


def doubling_cpp_types() -> str:
    """Each is A<previous, previous>, given by two back references."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    references = [f"S{digits[i // 36].strip('0')}{digits[i % 36]}_" for i in range(1, 60)]
    return "1AIiiE" + "".join(f"S0_I{each}{each}E" for each in references)


HOSTILE = {
    "not-mangled": "_Reset_handler",
    "huge": "_Z100000" + "a" * 100000 + "v",
    "deep-cpp": "_Z1f" + "P" * 9000 + "i",
    "deep-rust": "_R" + "Nv" * 4000 + "C1a" + "1b" * 4000,
    "expands-for-ever": "_Z1fI" + doubling_cpp_types() + "Evv",
    "silent-for-ever": "_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1f",
    "refers-to-itself": "_RNvB_1a",
}


@pytest.mark.parametrize("symbol", HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_name_stays_as_it_is_and_is_cut_to_fit(tmp_path, symbol):
    place, name = leaf_of(tmp_path, symbol)
    assert place["symbol"] == symbol and "demangled" not in place
    assert len(name) <= 80 and symbol.endswith(name.removeprefix("..."))
