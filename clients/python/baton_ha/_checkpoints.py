"""Checkpoints: small values that are kept for the next active member."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Callable, TypeVar

from ._errors import Conflict
from ._workers import workers

if TYPE_CHECKING:
    from ._backends import Backend
    from ._hold import Hold

T = TypeVar("T")

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_MAX_VALUE = 64 << 10


def checked_name(what: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} cannot be {what}; use 1 to 100 of A-Z, a-z, 0-9, '_', '-' and '.',"
            " the last two not at the start"
        )
    return name


def _key(key: str) -> str:
    return checked_name("a checkpoint's key", key)


class CheckpointReader:
    """Reads checkpoints on any member. A value may be a moment old."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def get(self, key: str) -> bytes | None:
        """Returns the value, or None if there is none."""
        return self._backend.read(_key(key), None)

    async def aget(self, key: str) -> bytes | None:
        """Is get() for asyncio."""
        return await workers.call(lambda: self.get(key))


class Checkpoints(CheckpointReader):
    """Reads the latest values, and writes them. Each call raises HoldEnded once the hold has."""

    def __init__(self, backend: Backend, hold: Hold) -> None:
        super().__init__(backend)
        self._hold = hold

    def get(self, key: str) -> bytes | None:
        """Returns the value, or None if there is none."""
        return self._fenced(lambda token: self._backend.read(_key(key), token))

    def set(self, key: str, value: bytes | str) -> None:
        """Stores up to 64 KiB, with text as UTF-8. A write that raises may have been made."""
        # memoryview refuses a number, of which bytes() would make that many zeros.
        data = value.encode() if isinstance(value, str) else bytes(memoryview(value))
        if len(data) > _MAX_VALUE:
            raise ValueError(f"the checkpoint {key} has {len(data)} bytes; keep it to 64 KiB")
        self._fenced(lambda token: self._backend.write(_key(key), data, token))

    def delete(self, key: str) -> None:
        """Removes the value, if there is one."""
        self._fenced(lambda token: self._backend.write(_key(key), None, token))

    async def aset(self, key: str, value: bytes | str) -> None:
        """Is set() for asyncio."""
        await workers.call(lambda: self.set(key, value))

    async def adelete(self, key: str) -> None:
        """Is delete() for asyncio."""
        await workers.call(lambda: self.delete(key))

    def _fenced(self, call: Callable[[int], T]) -> T:
        self._hold.check()
        try:
            return call(self._hold.token)
        except Conflict as error:
            self._hold._end(str(error))
            self._hold.check()
            raise
