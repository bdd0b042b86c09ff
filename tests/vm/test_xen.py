"""Debian's Xen dies, as xen.efi and as xen.gz under GRUB. The truth is the emulator's RIP
and the maps of Debian's debug package, which lbrdump is not given."""

import bisect
import gzip
import re
import struct
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cli.program import tool
from tests.support import captures, chains, lbrdump, vm
from tests.support.paths import CACHE

XEN = CACHE / "xen"
EFI, GZ = XEN / "boot/xen-4.17-amd64.efi", XEN / "boot/xen-4.17-amd64.gz"
SYMS = XEN / "usr/lib/debug/boot/xen-syms-4.17-amd64"
MAPS = {"efi": SYMS.with_name("xen-4.17-amd64.efi.map"),
        "gz": SYMS.with_name("xen-syms-4.17-amd64.map")}
ON_THE_ESP = {"efi": "EFI/xen/xen.efi", "gz": "boot/xen.gz"}
GRUB_MODULES = Path("/usr/lib/grub/x86_64-efi")
OPTIONS = "console=com1 com1=115200 no_timer_check"


@dataclass
class Bug:
    function: str
    code: bytes  # written over the start of that function
    culprit: int  # the offset of the instruction to blame
    stop: int  # and that of the one where the CPU stops


# Xen has no IDT yet, so any exception is a triple fault.
EARLY = Bug("init_idt_traps", bytes.fromhex("0f0b"), 0, 0)
# xor %eax, %eax; mov %rax, %cr3. By then Xen has moved itself and patched its code.
LATE = Bug("construct_dom0", bytes.fromhex("31c00f22d8"), 2, 5)


def symbols(form: str) -> list[tuple[int, str]]:
    rows = map(str.split, MAPS[form].read_text().splitlines())
    return sorted((int(address, 16), name.split("#")[-1]) for address, _, name in rows)


def address_of(form: str, name: str) -> int:
    return next(address for address, known in symbols(form) if known == name)


def patched(program: Path, address: int, code: bytes) -> bytes:
    """Section headers give the place in the file. xen.gz's addresses have only 30 bits."""
    data = bytearray(program.read_bytes())
    for size, start, offset in re.findall(r"^ *\d+ \S+ +(\w+) +(\w+) +\w+ +(\w+)",
                                          tool("objdump", "-h", program), re.M):
        distance = (address - int(start, 16)) % 2**30
        if distance < int(size, 16):
            data[int(offset, 16) + distance:int(offset, 16) + distance + len(code)] = code
            return bytes(data)
    raise LookupError(f"{address:#x} is not in {program}")


def boot(folder: Path, form: str, bug: Bug, config: str = "", after_a_crash: str = "halt",
         command_line: str = OPTIONS, **options: object) -> vm.Run:
    victim = address_of(form, bug.function)
    if form == "efi":
        config += "loader /EFI/xen/xen.efi\nfallback /power_off.efi\ntimeout 0\n"
        files = {ON_THE_ESP[form]: patched(EFI, victim, bug.code), **vm.payload_files("power_off"),
                 "EFI/xen/xen.cfg": f"[global]\ndefault=x\n[x]\noptions={command_line}\n"
                                    "kernel=dom0\n".encode()}
    else:
        (folder / "xen").write_bytes(gzip.decompress(GZ.read_bytes()))
        config += chains.THROUGH_GRUB
        files = {ON_THE_ESP[form]: gzip.compress(patched(folder / "xen", victim, bug.code), 1),
                 **{f"EFI/debian/x86_64-efi/{name}.mod": GRUB_MODULES / f"{name}.mod"
                    for name in ("multiboot2", "relocator", "acpi", "mmap")},
                 **chains.grub_files("set prefix=($root)/EFI/debian\ninsmod multiboot2\n"
                                     f"multiboot2 /boot/xen.gz placeholder {command_line}\n"
                                     "module2 /EFI/xen/dom0", after_a_crash),
                 **vm.payload_files("crash_reboot")}
    esp = vm.make_esp(folder / "esp", config, {**files, "EFI/xen/dom0": b"never started\n"})
    return vm.boot(esp, folder / "out", **{"boots": 2, **options})


@dataclass
class Crash:
    form: str
    bug: Bug
    run: vm.Run

    @property
    def other_form(self) -> str:
        return "gz" if self.form == "efi" else "efi"

    def sent_alone(self, folder: Path, *options: object, without: tuple[int, ...] = ()) -> dict:
        """The capture, away from its ESP."""
        records = captures.unpack(self.run.captures[0].read_bytes())
        path = captures.write(folder / "crash.lbr",
                              [record for record in records if record.kind not in without])
        return lbrdump.report(path, "--root", folder, *options)

    def check_names(self, answer: dict, source: str = "lbr") -> None:
        table = symbols(self.form)
        starts = [address for address, _ in table]
        for branch in lbrdump.trace_of(answer, source)["branches"]:
            for place in (branch["from"], branch["to"]):
                if lbrdump.address_of(place) < starts[0]:
                    continue  # in the firmware's runtime services
                start = starts[bisect.bisect_right(starts, lbrdump.address_of(place)) - 1]
                assert (start, place["symbol"]) in table
                assert place["offset"] == lbrdump.address_of(place) - start

    def check_verdict(self, answer: dict) -> None:
        reset = self.run.resets[0]
        suspect = answer["verdict"]["suspects"][0]
        start = address_of(self.form, self.bug.function)
        assert (reset.cause, reset.rip) == ("triple-fault", start + self.bug.stop)
        assert (lbrdump.address_of(suspect), suspect["symbol"]) == (start + self.bug.culprit,
                                                                    self.bug.function)


@pytest.fixture(scope="module", params=[
    pytest.param(form, marks=pytest.mark.xdist_group(f"xen_{form}")) for form in ("efi", "gz")])
def crash(request, tmp_path_factory):
    return Crash(request.param, EARLY, boot(tmp_path_factory.mktemp("xen"), request.param, EARLY))


def test_plain_lbrdump_names_the_place_from_the_file_on_the_esp(crash, tmp_path):
    answer = lbrdump.report(crash.run.captures[0], "--root", tmp_path)
    trace = lbrdump.trace_of(answer, "lbr")
    assert lbrdump.addresses(trace) == crash.run.resets[0].branches[-len(trace["branches"]):]
    crash.check_names(answer)
    crash.check_verdict(answer)
    assert {Path(file["path"]) for file in answer["files"]} == \
        {crash.run.esp / ON_THE_ESP[crash.form]}
    assert answer["warnings"] == []


def test_the_code_is_saved_at_its_virtual_addresses(crash, tmp_path):
    answer = crash.sent_alone(tmp_path)
    assert answer["files"] == [] and answer["verdict"]["window"]["code"] != "file"
    assert lbrdump.address_of(answer["verdict"]["suspects"][0]) == crash.run.resets[0].rip


def test_debians_packages_give_the_link_that_ran(crash, tmp_path):
    """Their files lack the ud2, so that comes from the saved code."""
    (tmp_path / "boot").symlink_to(XEN / "boot")
    (tmp_path / "usr").symlink_to(XEN / "usr")
    answer = crash.sent_alone(tmp_path)
    crash.check_names(answer)
    crash.check_verdict(answer)
    (name,) = {Path(file["path"]).name for file in answer["files"]}
    assert name in {"efi": [EFI.name], "gz": [GZ.name, SYMS.name]}[crash.form]


def test_a_map_beside_the_capture_needs_no_option(crash, tmp_path):
    vm.write_files(tmp_path, {path.name: path for path in MAPS.values()})
    answer = crash.sent_alone(tmp_path)
    crash.check_names(answer)
    crash.check_verdict(answer)


@pytest.mark.parametrize("without", [(), (captures.CODE, captures.BTS, captures.BTS_CHUNK)],
                         ids=["whole", "lbr-alone"])
def test_a_file_from_another_link_is_refused(crash, tmp_path, without):
    files = {"efi": [EFI], "gz": [GZ, SYMS]}[crash.other_form]
    for option, path in [("--map", MAPS[crash.other_form]), *(("--image", it) for it in files)]:
        answer = crash.sent_alone(tmp_path, option, path, without=without)
        assert answer["files"] == [] and f"no names from {path}" in answer["warnings"][0]


@pytest.mark.parametrize("form, program", [("efi", EFI), ("gz", GZ), ("gz", SYMS)],
                         ids=["xen.efi", "xen.gz", "xen-syms"])
def test_the_filter_line_holds_the_addresses_that_xen_runs_at(form, program):
    def range_of(*arguments):
        line = re.fullmatch(r"pt-filter (0x\w+)-(0x\w+)\n", lbrdump.text("filter", *arguments))
        return int(line[1], 16), int(line[2], 16)
    first, last = range_of(program)
    assert first == address_of(form, "_stext")
    assert address_of(form, EARLY.function) < last < first + 2**24
    assert range_of("--image", program, EARLY.function)[0] == address_of(form, EARLY.function)


@pytest.mark.parametrize("form, program", [("efi", EFI), ("gz", GZ)], ids=["efi", "gz"])
def test_a_filtered_pt_trace_has_xens_branches(tmp_path, form, program):
    line = lbrdump.text("filter", program)
    config = f"trace lbr pt\npt-size 256K\n{line}"
    crash = Crash(form, LATE, boot(tmp_path, form, LATE, config, cpu="icelake"))
    answer = lbrdump.report(crash.run.captures[0], "--root", tmp_path, "--last", 1000)
    branches = lbrdump.addresses(lbrdump.trace_of(answer, "pt"))
    # A timer interrupt can leave a gap where PT and LBR meet, so the two lists need not line up.
    truth = crash.run.resets[0].branches
    assert len(branches) == 1000 and branches[-1] == truth[-1] and set(branches) <= set(truth)
    crash.check_names(answer, "pt")
    crash.check_verdict(answer)


@pytest.mark.parametrize("form, cpu", [("efi", "alderlake"), ("gz", "zen4")], ids=["efi", "gz"])
def test_a_panic_is_a_crash(tmp_path, form, cpu):
    """Xen is left as it is, and panics because dom0's file holds no kernel."""
    run = boot(tmp_path, form, Bug(LATE.function, b"", 0, 0), cpu=cpu)
    assert run.resets[0].cause == "request" and "Panic on CPU 0" in run.serial
    answer = lbrdump.report(run.captures[0], "--root", tmp_path)
    assert (answer["capture"]["outcome"], answer["verdict"]["kind"]) == ("crashed", "oops")
    assert "probably" not in answer["verdict"]["summary"]


def test_a_crash_on_the_boot_cpu_is_one_though_xen_has_started_another(tmp_path):
    run = boot(tmp_path, "gz", LATE, smp=2)
    assert "Brought up 2 CPUs" in run.serial and run.resets[0].cause == "triple-fault"
    assert [capture.name for capture in run.captures] == ["000001.lbr"]


def test_a_later_boot_is_not_charged_with_the_panic(tmp_path):
    run = boot(tmp_path, "gz", Bug(LATE.function, b"", 0, 0), boots=3,
               after_a_crash="chainloader /crash_reboot.efi cf9")
    assert [reset.cause for reset in run.resets[:2]] == ["request", "request"]
    assert [capture.name for capture in run.captures] == ["000001.lbr", "000002-unclear.lbr"]


@pytest.mark.parametrize("board, cause", [
    ({}, "request"), ({"reset_delay": 0.2}, "request"),
    ({"reset_delay": 2, "command_line": f"{OPTIONS} reboot=pci,warm"}, "triple-fault")],
    ids=["prompt", "slow", "last-resort"])
def test_a_restart_is_no_panic(tmp_path, board, cause):
    """xor %edi, %edi; jmp machine_restart"""
    distance = address_of("efi", "machine_restart") - address_of("efi", LATE.function) - 7
    code = bytes.fromhex("31ffe9") + struct.pack("<i", distance)
    run = boot(tmp_path, "efi", Bug(LATE.function, code, 0, 0), **board)
    assert run.resets[0].cause == cause and "Panic on CPU" not in run.serial
    answer = lbrdump.report(run.captures[0], "--root", tmp_path)
    assert (answer["capture"]["outcome"], answer["verdict"]["kind"]) == ("unclear", "reboot")
