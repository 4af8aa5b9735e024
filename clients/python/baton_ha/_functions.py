"""The user's functions: which of them can run under a hold, and how a thread calls one."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import inspect
import threading
from typing import Any, Callable, Coroutine

from ._hold import Hold
from ._scope import Scope

Body = Coroutine[Any, Any, object]


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def is_async(function: Callable[..., object]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def refuse_generator(function: Callable[..., object]) -> None:
    if not callable(function):
        raise TypeError(f"{function!r} is not a function; put baton's decorator next to the def")
    for layer in function, inspect.unwrap(function):
        if inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer):
            raise TypeError(
                f"{name_of(function)} is a generator function, whose body would run after its hold"
                " had closed; decorate the function that loops over it"
            )


def refuse_lazy(function: object, result: object) -> None:
    """Catches what a wrapper hides from refuse_generator and is_async."""
    if inspect.iscoroutine(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        if inspect.iscoroutine(result):
            result.close()
        raise TypeError(
            f"{name_of(function)} returned a {type(result).__name__}, which would run after its"
            " hold had closed; make it an async def, or finish the work before it returns"
        )


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class Callback:
    """A job or a listener. It gets its argument only if it cannot be called without."""

    def __init__(self, function: Callable[..., object], argument: str) -> None:
        refuse_generator(function)
        self.function = function
        self.name = name_of(function)
        self.is_async = is_async(function)
        signature = inspect.signature(function)
        if next(iter(signature.parameters), "") in ("self", "cls"):
            raise TypeError(f"{self.name} is a method with no object; pass obj.{self.name} instead")
        for self._count in 0, 1:
            with contextlib.suppress(TypeError):
                signature.bind(*[None] * self._count)
                return
        raise TypeError(f"{self.name} must have no parameter, or one for {argument}")

    def call(
        self, argument: object, hold: Hold | None, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        """Returns when the function has. A coroutine runs on the loop."""
        with Scope(hold):
            result = self.function(*[argument] * self._count)
            if inspect.iscoroutine(result):
                self._await(result, hold, loop)
            else:
                refuse_lazy(self.function, result)

    def _await(self, body: Body, hold: Hold | None, loop: asyncio.AbstractEventLoop | None) -> None:
        if loop is None or loop is running_loop() or _abandoned(loop):
            body.close()
            raise RuntimeError(
                f"{self.name} is async, and has no event loop to run on;"
                " use astart() and aclose(), aserve() or arun_now()"
            )
        future = asyncio.run_coroutine_threadsafe(_held(body, hold), loop)
        while not concurrent.futures.wait([future], 0.1).done and not future.cancelled():
            if _abandoned(loop):
                future.cancel()
        future.result()


def _abandoned(loop: asyncio.AbstractEventLoop) -> bool:
    """A loop that has only paused, between two calls of run_until_complete, is waited for."""
    main = threading.main_thread()
    nobody_to_run_it = not main.is_alive() or threading.current_thread() is main
    return loop.is_closed() or not loop.is_running() and nobody_to_run_it


async def _held(body: Body, hold: Hold | None) -> None:
    try:
        with Scope(hold, asyncio.current_task()):
            await body
    finally:
        body.close()  # The hold may have ended before it could start.
