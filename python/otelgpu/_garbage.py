"""Has the library time Python's garbage collections, which stop all threads and so can leave a GPU idle."""

import gc

from . import _library


def watch(_module: object) -> None:
    """Adds the library's callback to the collector, once. The argument is a module that hints at the use of a GPU."""
    library = _library.load()
    if library and library.collection not in gc.callbacks and library.prepare_collections():
        gc.callbacks.append(library.collection)
