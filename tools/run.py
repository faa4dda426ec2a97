"""Set up an environment in build/env, install this checkout into it, and run one task.

It needs only Python and a C compiler. The install is repeated only when the sources change.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / "build" / "env"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
BUILD_INPUTS = ["pyproject.toml", "meson.build", "meson.options", "src/**/*"]
PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]
LINUX = sys.platform == "linux"


def python(*arguments: str | Path, **environment: str) -> None:
    path = f"{SCRIPTS}{os.pathsep}{os.environ.get('PATH', '')}"
    # Packages are installed without bytecode, so the little that is imported must cache its own.
    environment |= {"PATH": path, "PYTHONDONTWRITEBYTECODE": ""}
    status = subprocess.call(
        [SCRIPTS / "python", *arguments], cwd=ROOT, env=os.environ | environment
    )
    if status:
        sys.exit(status)


def prepare() -> None:
    if not shutil.which("pip", path=SCRIPTS):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")


def install(extra: str) -> None:
    """The first line of the stamp is a hash of the sources; the rest are the extras installed."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in BUILD_INPUTS for path in ROOT.glob(pattern)):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    stamp, wheels = ENVIRONMENT / "installed", ENVIRONMENT / "wheel"
    installed = stamp.read_text().split() if stamp.exists() else []
    prepare()
    if installed[:1] != [digest.hexdigest()]:
        print("Compiling cdm; this takes a minute or two.", flush=True)
        for old in wheels.glob("*.whl"):
            old.unlink()
        python(*PIP, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
        python(*PIP, "install", "--no-deps", "--force-reinstall", *wheels.glob("*.whl"))
        installed = [digest.hexdigest()]
    if extra not in installed:
        python(*PIP, "install", "--no-compile", f"{next(wheels.glob('*.whl'))}[{extra}]")
        stamp.write_text("\n".join([*installed, extra]))


def run_pytest(arguments: list[str], **environment: str) -> None:
    # The tests start the threads that they need. BLAS threads would only fight the other workers.
    workers = ["-n", "auto", "--maxprocesses", "8", "--dist", "loadfile"]
    python("-m", "pytest", "-q", *workers, *arguments, OMP_NUM_THREADS="1", **environment)


def test(arguments: list[str]) -> None:
    """run the tests; further arguments go to pytest"""
    install("test")
    run_pytest(arguments)


def quickstart(arguments: list[str]) -> None:
    """recognise letters of unseen alphabets, and save a picture"""
    install("plot")
    python("examples/quickstart.py", *arguments)


def lint(arguments: list[str]) -> None:
    """run ruff, cython-lint, mypy and stubtest"""
    install("lint")
    options = ["--mypy-config-file", "pyproject.toml", "--allowlist", "tools/stubtest.txt"]
    # stubtest takes as long as all the others, and shares no cache with them.
    with ThreadPoolExecutor() as pool:
        stubs = pool.submit(python, "-m", "mypy.stubtest", *options, "cdm._core")
        python("-m", "ruff", "check", ".")
        python("-m", "ruff", "format", "--check", ".")
        python("-m", "cython_lint.cython_lint", *sorted(ROOT.glob("src/**/*.p[yx][xd]")))
        python("-m", "mypy")
        python("-m", "mypy", "--strict", "--config-file=", "tests/typing/user_script.py")
        stubs.result()


def docs(arguments: list[str]) -> None:
    """build the manual and the API reference into build/docs"""
    install("docs")
    python("-m", "sphinx", "--quiet", "--fail-on-warning", "--fresh-env", "docs", "build/docs")
    print("See build/docs/index.html")


def wheel(arguments: list[str]) -> None:
    """build the sdist from what is committed, and from it a portable wheel, into dist"""
    prepare()
    python(*PIP, "install", "build", *(["auditwheel", "patchelf"] if LINUX else []))
    with tempfile.TemporaryDirectory() as folder:
        python("-m", "build", "--outdir", folder, "-Csetup-args=-Dopenmp=enabled", *arguments)
        (ROOT / "dist").mkdir(exist_ok=True)
        for built in Path(folder).iterdir():
            if LINUX and built.suffix == ".whl":
                python("-m", "auditwheel", "repair", "--strip", "--wheel-dir", "dist", built)
            else:
                shutil.copy(built, ROOT / "dist")


def sanitize(arguments: list[str]) -> None:
    """run the tests on a core built with AddressSanitizer and UBSan (Linux, GCC)"""
    install("test")
    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        # Python does not link the C++ runtime, whose exceptions the sanitizer must intercept.
        for name in ("libasan.so", "libstdc++.so")
    ]
    options = [
        "-Db_sanitize=address,undefined",
        "-Db_lundef=false",
        "-Doptimization=1",
        "-Ddebug=true",
    ]
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"--config-settings=setup-args={option}" for option in options]
        python(*PIP, "install", "--no-deps", "--target", folder, *settings, ROOT, CC="gcc")
        run_pytest(
            # A report goes to standard error just before the process ends, so it is not captured.
            ["--capture=sys", *arguments],
            PYTHONPATH=folder,
            LD_PRELOAD=" ".join(runtimes),
            # Python leaves its own memory to the system at exit; a test counts the core's.
            ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1",
            UBSAN_OPTIONS="halt_on_error=1:print_stacktrace=1",
        )


def main() -> None:
    tasks = {task.__name__: task for task in (test, quickstart, lint, docs, wheel, sanitize)}
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="task", required=True)
    for name, task in tasks.items():
        commands.add_parser(name, help=task.__doc__, add_help=False)
    known, rest = parser.parse_known_args()
    tasks[known.task](rest)


if __name__ == "__main__":
    main()
