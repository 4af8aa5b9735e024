"""One HTTP request to the sidecar, and its answer.

http.client cannot read a line without blocking, which Hold.check() must. HTTP/1.0 makes the rest
simple: nothing is chunked, and a body ends with its connection.
"""

from __future__ import annotations

import contextlib
import json
import re
import socket
import struct
import sys
import threading
from typing import Any

from . import _clock, _fork
from ._address import Address
from ._errors import Conflict, SidecarError, Unreachable

Line = dict[str, Any]

TIMEOUT = 5.0
_MAX_BUFFER = 1 << 20
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})")
# Closing with a reset leaves no TIME_WAIT, in which a busy service would run out of ports.
_RESET = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class Call:
    """Sends a request, and reads the head of the answer. The caller must close it."""

    def __init__(
        self,
        address: Address,
        method: str,
        path: str,
        body: bytes = b"",
        token: int | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        self._address = address
        self._buffer = b""
        self._closing = threading.Lock()
        head = f"{method} {path} HTTP/1.0\r\nHost: {address}\r\nContent-Length: {len(body)}\r\n"
        if token is not None:
            head += f"Baton-Token: {token}\r\n"
        self._connect()
        try:
            self.set_timeout(timeout)
            self.sent = _clock.now()
            try:
                self._socket.sendall(head.encode() + b"\r\n" + body)
            except OSError as error:
                raise self._unreachable(error) from error
            self._read_head()
        except BaseException:
            self.close()
            raise

    def _connect(self) -> None:
        try:
            *others, last = socket.getaddrinfo(*self._address, type=socket.SOCK_STREAM)
            for family, _, _, _, target in others:
                with contextlib.suppress(OSError):
                    return self._dial(family, target)
            self._dial(last[0], last[4])
        except OSError as error:
            raise self._unreachable(error) from error

    def _dial(self, family: int, target: tuple[Any, ...]) -> None:
        with _fork.lock:
            self._socket = socket.socket(family)
            _fork.register(self)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
            self._socket.settimeout(TIMEOUT)
            self._socket.connect(target)
        except BaseException:
            self._socket.close()
            raise

    def _read_head(self) -> None:
        while b"\r\n\r\n" not in self._buffer:
            if not self._receive():
                raise self._unreachable("it closed the connection")
            if not b"HTTP/".startswith(self._buffer[:5]):
                raise self._stranger()
        head, _, self._buffer = self._buffer.partition(b"\r\n\r\n")
        status, headers = _STATUS.match(head), head.lower().split(b"\r\n")
        if not status or b"baton-sidecar: 1" not in headers:
            raise self._stranger()
        self.status = int(status[1])
        self._headers = headers

    def _receive(self) -> bool:
        """Reports whether the answer goes on."""
        try:
            data = self._socket.recv(65536)
        except BlockingIOError:
            raise
        except OSError as error:
            raise self._unreachable(error) from error
        self._buffer += data
        if len(self._buffer) > _MAX_BUFFER:
            raise self._stranger()
        return bool(data)

    def set_timeout(self, seconds: float) -> None:
        """Sets how long a read may wait. With 0, line() raises BlockingIOError instead."""
        self._socket.settimeout(seconds)

    def line(self) -> Line:
        while b"\n" not in self._buffer:
            if not self._receive():
                raise self._unreachable("it closed the connection")
        text, _, self._buffer = self._buffer.partition(b"\n")
        with contextlib.suppress(ValueError):
            if isinstance(line := json.loads(text), dict):
                return line
        raise self._stranger()

    def body(self) -> bytes:
        while self._receive():
            pass
        # Without this, a sidecar that died in mid-answer would give half of a checkpoint.
        for header in self._headers:
            name, _, value = header.partition(b": ")
            if name == b"content-length" and value != b"%d" % len(self._buffer):
                raise self._unreachable("its answer was cut short")
        return self._buffer

    def expect(self, status: int) -> None:
        """On any other status, closes the call and raises the sidecar's error."""
        if self.status == status:
            return
        with self:
            text = self.body().decode(errors="replace").strip()
        with contextlib.suppress(ValueError, LookupError, TypeError):
            text = json.loads(text)["error"]
        kind = Conflict if self.status == 409 else SidecarError
        raise kind(f"baton's sidecar at {self._address} answered {self.status}: {text}")

    def interrupt(self) -> None:
        """Ends a read in another thread."""
        with self._closing, contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._closing:
            self._socket.close()

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _after_fork(self) -> None:
        # This closes only the child's copy, which would keep the role after the parent's death.
        self._closing = threading.Lock()
        self._socket.close()

    def _unreachable(self, cause: object) -> Unreachable:
        return Unreachable(
            f"baton's sidecar at {self._address} cannot be reached ({cause});"
            " check that it runs, and that BATON_SIDECAR is the address of its --sidecar"
        )

    def _stranger(self) -> SidecarError:
        return SidecarError(
            f"the answer from {self._address} is not a baton sidecar's;"
            " set BATON_SIDECAR to the address of baton run --sidecar, which is not that of --http"
        )
