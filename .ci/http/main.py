"""main.py EXAMPLES [TESTS]: the checks that .ci/http-peers runs."""

import unittest

from peers import Http  # noqa: F401
from service import Service  # noqa: F401

unittest.main(verbosity=2)
