"""Builds and runs the test machine. Debian's QEMU shares its board and its firmware."""

import math
import shutil
import subprocess
import threading
from pathlib import Path
from typing import IO

from . import option_rom
from .disk import DISK_IMAGE
from .errors import Failure
from .options import DEFAULT_CPU, MIB, Options
from .out_folder import OutFolder
from .qmp import Qmp
from .screenshot import save_crash_screen
from .supervise import Supervisor

BUILD_SCRIPT = Path(__file__).resolve().parents[2] / "machine" / "build"
FIRMWARE = Path("/usr/share/OVMF/OVMF_CODE_4M.fd")
VARIABLES = Path("/usr/share/OVMF/OVMF_VARS_4M.fd")
QEMU_DATA = "/usr/share/qemu"
VGA_BIOS_FOLDER = "/usr/share/seabios"

# The instruction set of every model. AVX and fast strings would only slow the emulator down.
BASE_CPU = ("Westmere,+rdrand,+rdtscp,+pdpe1gb,+smep,+smap,+fsgsbase,+xsave,+xsaveopt,+movbe,"
            "+abm,+bmi1,+bmi2,+adx,+clflushopt,+clwb,+monitor")


def build_machine() -> str:
    result = subprocess.run([BUILD_SCRIPT], stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        raise Failure("cannot build the test machine")
    return result.stdout.rstrip("\n")


def quoted(path: Path) -> str:
    return str(path.absolute()).replace(",", ",,")


def firmware_arguments(scratch: Path) -> list[str]:
    if not FIRMWARE.exists():
        raise Failure(f"{FIRMWARE} is missing; `make deps` installs it")
    variables = scratch / "variables.fd"
    shutil.copyfile(VARIABLES, variables)
    return ["-drive", f"if=pflash,format=raw,readonly=on,file={quoted(FIRMWARE)}",
            "-drive", f"if=pflash,format=raw,cache=unsafe,file={quoted(variables)}",
            "-boot", "menu=on,splash-time=0"]


def disk_arguments(image: Path, read_only: bool) -> list[str]:
    drive = f"if=none,id=esp,format=raw,cache=unsafe,file={quoted(image)}"
    return ["-drive", drive + (",readonly=on" if read_only else ""),
            "-device", "virtio-blk-pci,drive=esp,bootindex=0"]


def display_arguments(has_display: bool) -> list[str]:
    """OVMF offers ramfb as a graphics output protocol. Nothing is shown on the host."""
    return ["-device", "ramfb", "-L", VGA_BIOS_FOLDER] if has_display else []


def rom_arguments(roms: list[bytes], scratch: Path) -> list[str]:
    arguments = []
    for number, rom in enumerate(roms):
        path = scratch / f"{number}.rom"
        path.write_bytes(rom)
        arguments += ["-device", f"{option_rom.DEVICE},romfile={quoted(path)}"]
    return arguments


def board_arguments(options: Options, serial_log: Path, append: bool = False) -> list[str]:
    return ["-nodefaults", "-no-user-config", "-display", "none", "-L", QEMU_DATA,
            "-machine", "q35", "-accel", "tcg", "-smp", str(options.smp),
            "-m", f"{options.memory // MIB}M", "-serial", "chardev:serial",
            "-chardev", f"file,id=serial,path={quoted(serial_log)}" + ",append=on" * append]


def device_arguments(options: Options, scratch: Path) -> list[str]:
    return [*firmware_arguments(scratch),
            *disk_arguments(scratch / DISK_IMAGE, options.read_only_esp),
            *display_arguments(options.display or options.screenshot is not None),
            *rom_arguments(list(map(option_rom.make_option_rom, options.option_roms)), scratch)]


def machine_arguments(options: Options, serial_log: Path) -> list[str]:
    board = f"lbrshim-board,reset={options.reset},boots={options.boots}"
    if options.press_reset is not None:
        board += f",press-reset-ms={round(options.press_reset * 1000)}"
    if options.reset_delay:
        board += f",reset-delay-ms={math.ceil(options.reset_delay * 1000)}"
    if options.cached:
        board += f",cached-start={options.cached.start},cached-size={len(options.cached)}"
    if options.branch_log:
        board += f",branch-log={quoted(options.branch_log)}"
    if options.branch_log_size:
        board += f",branch-log-size={options.branch_log_size}"
    if options.exit_log:
        board += f",exit-log={quoted(options.exit_log)}"
    return [*board_arguments(options, serial_log), "-device", board,
            "-cpu", f"{BASE_CPU},tracing={options.cpu or DEFAULT_CPU}"]


def report_boots(board_output: IO[bytes], supervisor: Supervisor) -> None:
    for line in board_output:
        supervisor.end_boot(line.split()[1].decode())


def take_screenshot(qmp: Qmp, options: Options, picture: Path, out: OutFolder,
                    scratch: Path) -> None:
    """The board quits at its last reset, so with one boot that reset waits for the picture."""
    qmp.connect(holds_resets=options.boots == 1)
    if save_crash_screen(qmp, out.serial_log, scratch, picture) == "guest-reset":
        qmp.execute("set-action", reboot="reset")
        qmp.finish("system_reset")
    else:
        qmp.finish("quit")


def run(options: Options, out: OutFolder, scratch: Path, supervisor: Supervisor) -> None:
    arguments = [*machine_arguments(options, out.serial_log), *device_arguments(options, scratch)]
    command, qmp = [build_machine(), *arguments], Qmp()
    with supervisor.start(command + (qmp.arguments if options.screenshot else []),
                          stdout=subprocess.PIPE, pass_fds=[qmp.theirs.fileno()]) as machine:
        reporter = threading.Thread(target=report_boots, args=(machine.stdout, supervisor),
                                    daemon=True)
        reporter.start()
        if options.screenshot:
            take_screenshot(qmp, options, options.screenshot, out, scratch)
        reporter.join()
        if machine.wait() != 0 or not supervisor.is_done:
            raise supervisor.stopped_early("QEMU", machine.returncode)
