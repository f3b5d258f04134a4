"""Wraps an engine's functions so that no fault of an adapter reaches the engine."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from operator import attrgetter
from typing import Any

from .. import _library
from .._step import Step
from ._names import Engine

# A hook is called with the arguments of the function that it goes with.
Hook = Callable[..., Any]

# The attribute under which an engine's object keeps a step that waits for its second call.
_UNFINISHED_STEP = "_otelgpu_unfinished_step"


class Adapter:
    """One engine's adapter. At its first fault it steps aside: it warns once, and none of its hooks runs again."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._active = True

    def finds(self, *modules: Any) -> bool:
        """Reports whether the modules have the functions that the adapter needs. If not, it steps aside."""
        for module in modules:
            for name in self._engine.functions[module.__name__]:
                self.call(attrgetter(name), module)
        return self._active

    def imported_modules(self) -> list[Any]:
        """Returns the modules whose functions the adapter needs. It raises KeyError if one is not imported."""
        return [sys.modules[name] for name in self._engine.functions]

    def call(self, hook: Hook, /, *args: Any, **kwargs: Any) -> Any:
        """Returns what hook returns, or None if it fails or the adapter has stepped aside."""
        if not self._active:
            return None
        try:
            return hook(*args, **kwargs)
        except Exception as error:
            self._active = False
            _library.warn(
                f"the adapter for {self._engine.title} does not fit this release and steps aside, "
                "so requests get no shares from it; otelgpu doctor says more",
                error,
            )
            return None

    def before(self, owner: Any, name: str, hook: Hook) -> None:
        """Calls hook before each call of a function of a class or a module."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            self.call(hook, *args, **kwargs)
            return original(*args, **kwargs)

        setattr(owner, name, wrapper)

    @staticmethod
    def always_before(owner: Any, name: str, clean_up: Callable[[], None]) -> None:
        """Calls clean_up before each call, even once the adapter has stepped aside. It must not raise."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            clean_up()
            return original(*args, **kwargs)

        setattr(owner, name, wrapper)

    def after(self, owner: Any, name: str, hook: Hook) -> None:
        """Calls hook after each call that has not raised. The hook's first argument is the call's result."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            self.call(hook, result, *args, **kwargs)
            return result

        setattr(owner, name, wrapper)

    def around(self, owner: Any, name: str, hook: Hook) -> None:
        """Makes each call inside the context manager that hook returns, if any. That one must not raise."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            with self._manager(hook, args, kwargs):
                return original(*args, **kwargs)

        setattr(owner, name, wrapper)

    def around_coroutine(self, owner: Any, name: str, hook: Hook) -> None:
        """Does for a coroutine function what `around` does for a plain one."""
        original = getattr(owner, name)

        @functools.wraps(original)
        async def wrapper(*args: Any, **kwargs: Any) -> Any:
            with self._manager(hook, args, kwargs):
                return await original(*args, **kwargs)

        setattr(owner, name, wrapper)

    def step_of_two_calls(self, owner: Any, first: str, second: str, make_step: Hook, is_unfinished: Hook) -> None:
        """Runs two methods of a class as one step.

        Args:
            owner: The class.
            first: The method with which a step begins.
            second: The method that may complete the step. The class need not have it.
            make_step: Returns the Step, or None, for the arguments of the first method.
            is_unfinished: Reports, for the result of the first method, whether the second is to follow.
        """
        original = getattr(owner, first)
        has_second = hasattr(owner, second)

        def take_unfinished(instance: Any, *_: Any, **__: Any) -> Step | None:
            step: Step | None = vars(instance).pop(_UNFINISHED_STEP, None)
            return step

        def keep_if_unfinished(instance: Any, step: Step, result: Any) -> None:
            if has_second and is_unfinished(result):
                vars(instance)[_UNFINISHED_STEP] = step

        # A step ends when it is dropped.
        @functools.wraps(original)
        def wrapper(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
            self.call(take_unfinished, instance)
            step = self.call(make_step, instance, *args, **kwargs)
            if step is None:
                return original(instance, *args, **kwargs)
            step.resume()
            try:
                result = original(instance, *args, **kwargs)
            finally:
                step.suspend()
            self.call(keep_if_unfinished, instance, step, result)
            return result

        setattr(owner, first, wrapper)
        if has_second:
            self.around(owner, second, take_unfinished)

    def _manager(self, hook: Hook, args: tuple[Any, ...], kwargs: dict[str, Any]) -> AbstractContextManager[Any]:
        """Returns the context manager that hook returns, or else one that does nothing."""
        return self.call(hook, *args, **kwargs) or nullcontext()
