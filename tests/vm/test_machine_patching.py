"""Stores to pages that hold code, which QEMU has translated."""

from tests.support import vm
from tests.support.paths import PAYLOADS


def test_a_cpu_that_has_serialized_runs_the_new_code(tmp_path):
    """The SDM calls this cross-modifying code."""
    esp = vm.write_files(tmp_path / "esp",
                         {"EFI/BOOT/BOOTX64.EFI": PAYLOADS / "model_cross_patch.efi"})
    assert "3000 patches seen, 0 stale runs" in vm.boot(esp, tmp_path / "out", smp=2).serial


def test_the_last_boots_code_does_not_stall_a_stack_in_its_page(tmp_path):
    esp = vm.write_files(tmp_path / "esp",
                         {"EFI/BOOT/BOOTX64.EFI": PAYLOADS / "model_old_code.efi"})
    run = vm.boot(esp, tmp_path / "out", boots=2, timeout=90)
    assert run.printed == "boot 1: triple fault\nboot 2: power-off\n"
    assert "old_code: got through" in run.serial
