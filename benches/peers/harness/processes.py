"""Starting programs on their CPUs, and ending them."""

import ctypes
import os
import resource
import select
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from .failure import Failure

RUN_LIMIT_SECONDS = 120
STOP_LIMIT_SECONDS = 10
SPARE_DESCRIPTORS = 64
# The states in /proc. A program that is stopped under strace has a letter of its own.
ASLEEP, STOPPED, ENDED, DEAD = "S", "Tt", "Z", "X"


def measured_cpu():
    """The last CPU, because the first takes most interrupts."""
    return max(os.sched_getaffinity(0))


def client_cpu():
    return min(os.sched_getaffinity(0))


def cpu_ns(pid):
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise Failure("the server is gone")
    return time.clock_gettime_ns(clock.value)


def allow_descriptors(workload):
    needed = workload.descriptors + SPARE_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        raise Failure(f"{workload.name} needs {needed} descriptors, and `ulimit -Hn` is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), hard))


def end(process):
    """Asks first, so that a server can collect its children."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(STOP_LIMIT_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def started(command, cpu):
    """Ends the process and its children on the way out, and adds its stderr to any failure."""

    def prepare():
        os.setpgid(0, 0)
        os.sched_setaffinity(0, {cpu})

    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            preexec_fn=prepare,
        )
        with process:
            try:
                yield process
            except Failure as failure:
                errors.seek(0)
                raise Failure(f"{failure}\n{errors.read(2000)}".strip()) from None
            finally:
                end(process)


def wait_for_state(pid, wanted):
    deadline = time.monotonic() + RUN_LIMIT_SECONDS
    stat = Path(f"/proc/{pid}/stat")
    while (state := stat.read_text().rpartition(") ")[2][0]) not in wanted:
        if state == ENDED or time.monotonic() > deadline:
            raise Failure(f"the program's state is {state}, and did not become {wanted}")
        time.sleep(0.0001)


def wait_until_idle(pid):
    for thread in os.listdir(f"/proc/{pid}/task"):
        # A thread of a pool may end meanwhile.
        with suppress(FileNotFoundError, ProcessLookupError):
            wait_for_state(thread, ASLEEP if int(thread) == pid else ASLEEP + ENDED + DEAD)


def first_line(process, seconds):
    """It is empty if the program ends or stays silent."""
    has_spoken, _, _ = select.select([process.stdout], [], [], seconds)
    return process.stdout.readline() if has_spoken else ""


def run_to_end(command, cpu):
    """Returns what the program printed."""
    name = os.path.basename(command[0])
    with started(command, cpu) as process:
        try:
            output, _ = process.communicate(timeout=RUN_LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"{name} did not finish in {RUN_LIMIT_SECONDS} s") from None
        if process.returncode != 0:
            raise Failure(f"{name} ended with status {process.returncode}")
        return output
