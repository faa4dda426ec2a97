"""The Arm kernel under emulation. It needs Debian's gcc-aarch64-linux-gnu and qemu-user."""

import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
KERNELS = HERE.parents[1] / "src" / "cdm" / "_core" / "kernels"
COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


@pytest.mark.skipif(not all(map(shutil.which, [COMPILER, EMULATOR])), reason="no Arm tools")
def test_sdot_is_chosen_where_it_runs_and_sums_rightly(tmp_path):
    def compile_(*arguments):
        subprocess.run([COMPILER, "-O1", f"-I{KERNELS}", *arguments], cwd=tmp_path, check=True)

    for name, march in [("baseline", "armv8-a"), ("dotprod", "armv8.2-a+dotprod")]:
        compile_(f"-march={march}", f"-DVARIANT={name}", "-c", KERNELS / "variant.c", f"-o{name}.o")
    sources = HERE / "arm_bounds.c", KERNELS / "dispatch.c", "baseline.o", "dotprod.o"
    compile_("-DCDM_ARM_VARIANTS", "-static", *sources, "-lm", "-ocheck")
    for cpu, names in [("cortex-a53", ["baseline"]), ("neoverse-n1", ["baseline", "dotprod"])]:
        found = subprocess.check_output([EMULATOR, "-cpu", cpu, tmp_path / "check"], text=True)
        assert found.split() == names
