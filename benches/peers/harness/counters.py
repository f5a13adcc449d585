"""The tools that count what a program does: strace for system calls, callgrind for instructions."""

import re
import time
from pathlib import Path
from typing import Callable, NamedTuple

from .failure import Failure
from .processes import STOP_LIMIT_SECONDS
from .tools import installed_path


class Counter(NamedTuple):
    program: str
    # The suffix of the file that it writes.
    suffix: str
    flags: Callable[[Path], tuple]
    total_pattern: str

    def command(self, file):
        """The counted program's command follows this one, and runs in the same process."""
        return installed_path(self.program), *self.flags(file)

    def total(self, file):
        """strace writes its summary a moment after the program has ended."""
        deadline = time.monotonic() + STOP_LIMIT_SECONDS
        while time.monotonic() < deadline:
            if file.exists() and (total := re.search(self.total_pattern, file.read_text(), re.M)):
                return int(total[1])
            time.sleep(0.01)
        raise Failure(f"{self.program} left no count in {file.name}")


def strace_flags(file):
    # -DD puts strace outside the program's process group, so that it outlives the program.
    return "-DD", "-f", "-c", "-U", "calls,errors,name", "-S", "calls", "-o", file


def callgrind_flags(file):
    return "--quiet", "--tool=callgrind", "--vgdb=no", f"--callgrind-out-file={file}"


STRACE = Counter("strace", "strace", strace_flags, r"^ *(\d+) +\d* +total$")
CALLGRIND = Counter("valgrind", "callgrind", callgrind_flags, r"^totals: (\d+)$")
