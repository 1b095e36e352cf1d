"""Keeps Python's garbage collector away from the code that our own command loads."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Imports leave next to no garbage, yet the collector would go through all that they make, again and again.

    In a round of `--watch`, it would also copy their pages.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
