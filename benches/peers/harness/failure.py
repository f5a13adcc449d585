"""The one error that the harness reports without a traceback."""

from contextlib import contextmanager


class Failure(Exception):
    """A missing prerequisite, a failed build or a wrong result."""


@contextmanager
def blamed_on(workload, impl):
    try:
        yield
    except Failure as failure:
        raise Failure(f"{workload.name} on {impl}: {failure}") from None
