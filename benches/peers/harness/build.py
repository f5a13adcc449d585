"""Building the programs that the chosen rows run, and no others."""

import json
import re
import shutil

from .failure import Failure
from .tools import C_LIBRARIES, CC, INSTALLED, OUTPUT, SOURCES, installed_version, output_of

MANIFEST = SOURCES / "rust" / "Cargo.toml"
# -O3 is the level of Cargo's release profile. libev's macros break strict aliasing.
C_FLAGS = "-std=gnu11 -D_GNU_SOURCE -O3 -fno-plt -fno-strict-aliasing -Wall -Wextra -Werror".split()
RUST_LIBRARIES = "phaseloop tokio tokio-util calloop mio tower recloser hyper".split()
RUST_LIBRARIES += "h2 axum tokio-tungstenite".split()
NODE_FOLDER = OUTPUT / "node"
# The manifest has these built from the repository's examples.
EXAMPLES = ("gateway", "kv")


def c_source(program):
    return SOURCES / "c" / f"{program}.c"


def is_rust(program):
    return program in EXAMPLES or (SOURCES / "rust" / "src" / "bin" / f"{program}.rs").exists()


def binary(program):
    return OUTPUT / ("c" if c_source(program).exists() else "cargo/release") / program


def build_c(programs):
    versions = {}
    for library, find_flags in C_LIBRARIES.items():
        users = [program for program in programs if library in program.split("-")]
        if not users:
            continue
        flags = find_flags()
        (OUTPUT / "c").mkdir(parents=True, exist_ok=True)
        for program in [*users, f"version-{library}"]:
            command = [*CC, *C_FLAGS, c_source(program), "-o", binary(program), *flags]
            output_of(command, f"{program}.c did not compile")
        versions[library] = output_of([binary(f"version-{library}")], f"{library} does not load")
    if versions:
        compiler = output_of([*CC, "--version"], "the C compiler does not run")
        versions["C compiler"] = compiler.splitlines()[0]
    return versions


def build_rust(programs):
    command = ["cargo", "build", "--release", "--manifest-path", MANIFEST]
    command += ["--target-dir", OUTPUT / "cargo", *(f"--bin={name}" for name in programs)]
    output_of(command, "the Rust programs did not compile")
    lock = MANIFEST.with_suffix(".lock").read_text()
    locked = dict(re.findall(r'name = "(.+)"\nversion = "(.+)"', lock))
    rustc = output_of(["rustc", "--version"], "rustc does not run").split()[1]
    return {**{library: locked[library] for library in RUST_LIBRARIES}, "rustc": rustc}


def node_package_version(name):
    return json.loads((NODE_FOLDER / "node_modules" / name / "package.json").read_text())["version"]


def install_ws():
    """The server is copied too, because Node looks for packages beside the script."""
    NODE_FOLDER.mkdir(parents=True, exist_ok=True)
    for name in "package.json", "websocket.js":
        shutil.copy(SOURCES / "servers" / name, NODE_FOLDER)
    # bufferutil comes with its addon built, so no package needs to run a script.
    flags = "--ignore-scripts --no-package-lock --no-audit --no-fund --prefer-offline".split()
    output_of(["npm", "install", *flags], "npm could not install ws", cwd=NODE_FOLDER)
    try:
        # Requiring bufferutil itself would fall back on JavaScript in silence.
        load = "require('node-gyp-build')('node_modules/bufferutil')"
        output_of(["node", "-e", load], "the addon does not load", cwd=NODE_FOLDER)
        addon = node_package_version("bufferutil")
    except Failure:
        addon = "absent"
    return {"ws": node_package_version("ws"), "bufferutil": addon}


def build(programs):
    """Returns the versions of the libraries, compilers and installed programs, by name."""
    installed = {name: installed_version(name) for name in programs if name in INSTALLED}
    c_versions = build_c([name for name in programs if c_source(name).exists()])
    rust_versions = build_rust([name for name in programs if is_rust(name)])
    node_versions = install_ws() if "ws" in programs else {}
    return {**rust_versions, **c_versions, **installed, **node_versions}
