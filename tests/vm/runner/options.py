"""The command line."""

import argparse
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The rows of cpu_table.c and reset_table.c in tests/machine/model.
CPUS = ("core2", "nehalem", "haswell", "skylake", "goldmont", "icelake", "alderlake", "hybrid",
        "zen2", "zen4", "hv-fault", "hv-zero", "unknown", "none")
RESETS = ("warm", "lossy", "upgraded", "scrambled", "wiped", "c6", "init", "cold")
DEFAULT_CPU, DEFAULT_BOCHS_CPU = "alderlake", "skylake"

# Bochs's names for the CPUs that it has. Only those from haswell on have unrestricted guests.
# Its one Ryzen is a Zen 1, which lacks the x2APIC of a Zen 2.
BOCHS_CPUS = {"core2": "core2_penryn_t9600", "nehalem": "corei5_lynnfield_750",
              "haswell": "corei7_haswell_4770", "skylake": "corei7_skylake_x",
              "icelake": "corei7_icelake_u", "alderlake": "arrow_lake",
              "zen2": "ryzen, add_features=x2apic"}


@dataclass(frozen=True)
class Emulator:
    cpus: tuple[str, ...]
    resets: tuple[str, ...]
    lacks: tuple[str, ...]  # the options that it cannot honour


MODEL_ONLY = ("--press-reset", "--reset-delay", "--branch-log", "--exit-log", "--screenshot")
EMULATORS = {
    "test-machine": Emulator(CPUS, RESETS, ("--no-exception-log",)),
    "qemu": Emulator((), ("warm", "cold"), MODEL_ONLY),
    "bochs": Emulator(tuple(BOCHS_CPUS), ("warm",),
                      (*MODEL_ONLY, "--option-rom", "--read-only-esp", "--display")),
}

MIB = 1 << 20
LOW_RAM = 2 << 30
UNITS = {"M": MIB, "G": 1 << 30}


@dataclass(frozen=True)
class Options:
    esp: Path
    out: Path
    emulator: str
    cpu: str | None
    smp: int
    reset: str
    cached: range | None
    boots: int
    timeout: float
    press_reset: float | None
    reset_delay: float | None
    branch_log: Path | None
    branch_log_size: int | None
    exit_log: Path | None
    memory: int
    option_roms: list[Path]
    esp_size: int | None
    read_only_esp: bool
    display: bool
    screenshot: Path | None
    no_exception_log: bool


def size(text: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]*)([MG])", text.upper())
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 512M or 8G")
    return int(match[1]) * UNITS[match[2]]


def memory_range(text: str) -> range:
    if "+" not in text:
        raise argparse.ArgumentTypeError(f"'{text}' is not a range such as 256M+16M")
    start, length = map(size, text.split("+", 1))
    return range(start, start + length)


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def seconds(text: str) -> float:
    value = float(text)
    if not (math.isfinite(value) and 0 < value <= 1e6):
        raise argparse.ArgumentTypeError(f"'{text}' is not a time above 0 and up to 1000000")
    return value


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def new_file(text: str) -> Path:
    if Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is a folder")
    return Path(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tests/vm/run", allow_abbrev=False,
        description=r"Boot \EFI\BOOT\BOOTX64.EFI from a copy of a folder on the test machine, "
                    "until the guest powers off or enough boots have ended.",
        epilog="Exit status: 0 done, 1 failure, 2 wrong usage, 124 timeout.")
    add = parser.add_argument
    add("--esp", required=True, type=folder, metavar="DIR", help="the files of the ESP")
    add("--out", required=True, type=Path, metavar="DIR",
        help="where to leave serial.log and the final esp/")
    add("--emulator", choices=EMULATORS, default="test-machine",
        help="qemu is Debian's own, with SVM, and bochs has VMX (default: %(default)s)")
    add("--cpu", choices=CPUS, help=f"default: {DEFAULT_CPU}, or {DEFAULT_BOCHS_CPU} on Bochs")
    add("--smp", type=count, default=1, metavar="N", help="number of CPUs (default: %(default)s)")
    add("--reset", choices=RESETS, default="warm",
        help="what a reset leaves (default: %(default)s)")
    add("--cached", type=memory_range, metavar="START+SIZE",
        help="with --reset lossy: RAM that loses every store that was not flushed")
    add("--boots", type=count, default=4, metavar="N",
        help="stop when N boots have ended (default: %(default)s)")
    add("--timeout", type=seconds, default=300, metavar="SECONDS",
        help="give up after this long (default: %(default)s)")
    add("--press-reset", type=seconds, metavar="SECONDS",
        help="press the reset button once, this long after the start")
    add("--reset-delay", type=seconds, metavar="SECONDS",
        help="let the CPUs run on for this long after the guest has asked for a reset")
    add("--branch-log", type=Path, metavar="FILE",
        help="list each CPU's last branches before each reset")
    add("--branch-log-size", type=count, metavar="N",
        help="with --branch-log: how many branches to keep for each CPU (default: 131072)")
    add("--exit-log", type=new_file, metavar="FILE",
        help="count the instructions of each boot, and SVM's exits by their codes")
    add("--memory", type=size, default="1G", metavar="SIZE", help="RAM (default: %(default)s)")
    add("--option-rom", type=Path, action="append", default=[], dest="option_roms",
        metavar="FILE.efi", help="a driver to run before the boot loader; repeatable")
    add("--esp-size", type=size, metavar="SIZE", help="default: the files plus 256M")
    add("--read-only-esp", action="store_true", help="write-protect the disk")
    add("--display", action="store_true",
        help="give the guest a frame buffer, for programs that do not start without one")
    add("--screenshot", type=new_file, metavar="FILE.png",
        help="give the guest a frame buffer, and save the shim's crash screen")
    add("--no-exception-log", action="store_true",
        help="with qemu or bochs: log only triple faults, which makes long runs faster")
    return parser


def check_emulator(parser: argparse.ArgumentParser, given: dict[str, Any]) -> None:
    name = given["emulator"]
    emulator = EMULATORS[name]
    for option in emulator.lacks:
        if given["option_roms" if option == "--option-rom" else option[2:].replace("-", "_")]:
            parser.error(f"--emulator {name} does not take {option}")
    for option, offered in (("cpu", emulator.cpus), ("reset", emulator.resets)):
        if given[option] and given[option] not in offered:
            parser.error(f"--emulator {name} has no --{option} {given[option]}; "
                         f"it offers {', '.join(offered) or 'no choice'}")


def parse_options() -> Options:
    parser = make_parser()
    given = vars(parser.parse_args())
    check_emulator(parser, given)
    options = Options(**given)
    if options.cached and options.reset != "lossy":
        parser.error("--cached needs --reset lossy")
    if options.cached and options.cached.stop > min(options.memory, LOW_RAM):
        parser.error("--cached must lie in RAM, and within the first 2G")
    if options.branch_log_size and not options.branch_log:
        parser.error("--branch-log-size needs --branch-log")
    return options
