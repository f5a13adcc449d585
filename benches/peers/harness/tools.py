"""Finding the programs and libraries that the benchmark does not build."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from .failure import Failure

SOURCES = Path(__file__).resolve().parents[1]
OUTPUT = SOURCES.parents[1] / "target" / "peers"
CONDA_LIBUV = "1.52"
CC = shlex.split(os.environ.get("CC", "cc"))


class Installed(NamedTuple):
    debian_package: str
    version_pattern: str
    version_flag: str = "-v"


INSTALLED = {
    "nginx": Installed("nginx-light", r"nginx/(\S+)"),
    "apache2": Installed("apache2-bin", r"Apache/(\S+)"),
    "node": Installed("nodejs", r"v(\S+)"),
    "npm": Installed("npm", r"(\S+)"),
    "h2load": Installed("nghttp2-client", r"nghttp2/(\S+)", "--version"),
    "nghttp": Installed("nghttp2-client", r"nghttp2/(\S+)", "--version"),
    "redis-server": Installed("redis-server", r"v=(\S+)"),
    "redis-benchmark": Installed("redis-tools", r"redis-benchmark (\S+)", "--version"),
    "strace": Installed("strace", r"version (\S+)", "-V"),
    "valgrind": Installed("valgrind", r"valgrind-(\S+)", "--version"),
}


def installed_path(program):
    # Debian keeps servers in a folder that is only on root's PATH.
    return shutil.which(program) or shutil.which(program, path="/usr/sbin")


def installed_version(program):
    flag = INSTALLED[program].version_flag
    # nginx prints its version to stderr.
    done = subprocess.run([installed_path(program), flag], capture_output=True, text=True)
    version = re.search(INSTALLED[program].version_pattern, done.stdout + done.stderr)
    if not version:
        raise Failure(f"{program} {flag} did not print a version\n{done.stderr}".strip())
    return version[1]


def require_installed(workloads):
    missing = {program for program in INSTALLED if not installed_path(program)}
    blocked = [workload for workload in workloads if workload.programs & missing]
    if not blocked:
        return
    needed = sorted(missing & set().union(*(workload.programs for workload in blocked)))
    packages = " ".join(sorted({INSTALLED[program].debian_package for program in needed}))
    raise Failure(
        f"{' and '.join(workload.name for workload in blocked)} cannot run without "
        f"{', '.join(needed)}. On Debian: apt-get install {packages}\n"
        "The other rows can be run by name; --help lists them."
    )


def output_of(command, complaint, **options):
    try:
        done = subprocess.run(command, capture_output=True, text=True, **options)
    except FileNotFoundError:
        raise Failure(f"{complaint}\n{command[0]} is not on the PATH") from None
    if done.returncode != 0:
        raise Failure(f"{complaint}\n{done.stderr}".strip())
    return done.stdout.strip()


def libuv_flags():
    if not shutil.which("micromamba"):
        complaint = "libuv is needed: install libuv1-dev, or put micromamba on the PATH"
        return shlex.split(output_of(["pkg-config", "--cflags", "--libs", "libuv"], complaint))
    prefix = OUTPUT / f"libuv-{CONDA_LIBUV}"
    if not (prefix / "lib" / "libuv.so").exists():
        create = ["micromamba", "create", "-y", "-p", prefix, "--override-channels"]
        complaint = f"micromamba could not install libuv {CONDA_LIBUV}"
        output_of([*create, "-c", "conda-forge", f"libuv={CONDA_LIBUV}"], complaint)
    return [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-luv"]


def libev_flags():
    # libev ships no pkg-config file.
    complaint = "libev is needed: install libev-dev"
    output_of([*CC, "-fsyntax-only", "-xc", "-"], complaint, input="#include <ev.h>\n")
    return ["-lev"]


C_LIBRARIES = {"libuv": libuv_flags, "libev": libev_flags}
