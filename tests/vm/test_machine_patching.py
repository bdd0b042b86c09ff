"""Code that one CPU patches while another runs it, as the SDM's "cross-modifying code" has it."""

from tests.support import vm
from tests.support.paths import PAYLOADS


def test_a_cpu_that_has_serialized_runs_the_new_code(tmp_path):
    esp = vm.write_files(tmp_path / "esp",
                         {"EFI/BOOT/BOOTX64.EFI": PAYLOADS / "model_cross_patch.efi"})
    assert "3000 patches seen, 0 stale runs" in vm.boot(esp, tmp_path / "out", smp=2).serial
