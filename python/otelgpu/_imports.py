"""Patches a module once the program has imported it, and never imports it for the program."""

from __future__ import annotations

import sys
from _thread import get_ident

from . import _library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# For each module that is yet to be patched, the names of our modules and functions that patch it.
_waiting: dict[str, list[tuple[str, str]]] = {}


def patch_on_import(target: str, module: str, function: str) -> None:
    """Passes the module named target to a function of one of our modules, at once or after its import.

    The function is given by name, so that its module too is loaded only if needed.
    """
    _waiting.setdefault(target, []).append((module, function))
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    if sys.modules.get(target) is not None:
        _patch(target, None)


def _patch(target: str, imported: ModuleType | None) -> None:
    """Applies the patches that wait for target."""
    for module, function in _waiting.pop(target, ()):
        if _library.load() is not None:
            _apply(target, imported, module, function)


def _apply(target: str, imported: ModuleType | None, module: str, function: str) -> None:
    """Applies one patch. A failure becomes a warning."""
    try:
        if imported is None:
            # This waits if another thread is in the middle of the import.
            __import__(target)
            imported = sys.modules[target]
        our_module = __import__(module, globals(), fromlist=[function], level=1)
        getattr(our_module, function)(imported)
    except Exception as error:
        _library.warn(f"the Python hook cannot follow {target}, so some GPU work may lack its span", error)


class _Finder:
    """An import hook that lets the other finders find a module, and wraps its loader if a patch waits for it."""

    def __init__(self) -> None:
        # The threads and module names of the searches in progress. Another import hook may ask the whole
        # of sys.meta_path again, which must not recurse.
        self._asking: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        question = get_ident(), name
        if question in self._asking:
            return None
        self._asking.add(question)
        try:
            for finder in list(sys.meta_path):
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec)  # type: ignore[assignment]
                    return spec
            return None
        finally:
            self._asking.discard(question)


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        """Puts the real loader back, runs the module, and patches it."""
        for holder, attribute in (self._spec, "loader"), (module, "__loader__"):
            if getattr(holder, attribute, None) is self:
                setattr(holder, attribute, self._loader)
        self._loader.exec_module(module)
        _patch(self._spec.name, module)


_finder = _Finder()
