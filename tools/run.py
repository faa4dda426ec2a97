"""Set up an environment in build/env, install this checkout into it, and run one task.

It needs only Python and a C compiler. The install is repeated only when the sources change.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / "build" / "env"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
BUILD_INPUTS = ["pyproject.toml", "meson.build", "meson.options", "src/**/*"]


def python(*arguments: str | Path, **environment: str) -> None:
    path = f"{SCRIPTS}{os.pathsep}{os.environ.get('PATH', '')}"
    status = subprocess.call(
        [SCRIPTS / "python", *arguments], cwd=ROOT, env=os.environ | environment | {"PATH": path}
    )
    if status:
        sys.exit(status)


def install(extra: str) -> None:
    """The first line of the stamp is a hash of the sources; the rest are the extras installed."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in BUILD_INPUTS for path in ROOT.glob(pattern)):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    stamp, wheels = ENVIRONMENT / "installed", ENVIRONMENT / "wheel"
    installed = stamp.read_text().split() if stamp.exists() else []
    if not installed:
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = ["-m", "pip", "--quiet", "--disable-pip-version-check"]
    if installed[:1] != [digest.hexdigest()]:
        print("Compiling cdm; this takes a minute or two.", flush=True)
        for old in wheels.glob("*.whl"):
            old.unlink()
        python(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
        python(*pip, "install", "--no-deps", "--force-reinstall", *wheels.glob("*.whl"))
        installed = [digest.hexdigest()]
    if extra not in installed:
        python(*pip, "install", f"{next(wheels.glob('*.whl'))}[{extra}]")
        stamp.write_text("\n".join([*installed, extra]))


def test(arguments: list[str]) -> None:
    """run the tests; further arguments go to pytest"""
    install("test")
    # The tests start the threads that they need. BLAS threads would only fight the other workers.
    python(
        "-m", "pytest", "-q", "-n", "auto", "--dist", "loadfile", *arguments, OMP_NUM_THREADS="1"
    )


def quickstart(arguments: list[str]) -> None:
    """recognise letters of unseen alphabets, and save a picture"""
    install("plot")
    python("examples/quickstart.py", *arguments)


def lint(arguments: list[str]) -> None:
    """run ruff, cython-lint, mypy and stubtest"""
    install("lint")
    python("-m", "ruff", "check", ".")
    python("-m", "ruff", "format", "--check", ".")
    python(
        "-m", "cython_lint", *sorted(ROOT.glob("src/**/*.pyx")), *sorted(ROOT.glob("src/**/*.pxd"))
    )
    python("-m", "mypy")
    stubtest = ["--mypy-config-file", "pyproject.toml", "--allowlist", "tools/stubtest.txt"]
    python("-m", "mypy.stubtest", *stubtest, "cdm._core")


def main() -> None:
    tasks = {task.__name__: task for task in (test, quickstart, lint)}
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="task", required=True)
    for name, task in tasks.items():
        commands.add_parser(name, help=task.__doc__, add_help=False)
    known, rest = parser.parse_known_args()
    tasks[known.task](rest)


if __name__ == "__main__":
    main()
