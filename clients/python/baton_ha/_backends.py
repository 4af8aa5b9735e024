"""Where holds and checkpoints come from: a sidecar, or this process's memory."""

from __future__ import annotations

from typing import Union

from ._address import Address
from ._errors import Standby
from ._hold import Hold
from ._http import TIMEOUT, Call

# The sidecar itself waits 8 s for the store.
_STORE_TIMEOUT = 8 + TIMEOUT


class Remote:
    def __init__(self, address: Address) -> None:
        self.address = address

    def hold(self, wait: float = 0) -> Hold:
        path = f"/hold?wait={round(wait * 1000)}ms" if wait else "/hold"
        call = Call(self.address, "GET", path, timeout=wait + TIMEOUT)
        if call.status == 503:
            with call:
                state = call.line()
            message = f"this member is not active: its state is {state.get('state')}"
            raise Standby(message + (f" ({state['reason']})" if state.get("reason") else ""))
        return self._held(call)

    def hold_run(self, run: str) -> Hold:
        return self._held(Call(self.address, "GET", f"/runs/{run}"))

    def _held(self, call: Call) -> Hold:
        try:
            call.expect(200)
            return Hold(self, call)
        except BaseException:
            call.close()
            raise

    def read(self, key: str, token: int | None) -> bytes | None:
        with Call(self.address, "GET", f"/checkpoints/{key}", b"", token, _STORE_TIMEOUT) as call:
            if call.status == 404:
                return None
            call.expect(200)
            return call.body()

    def write(self, key: str, value: bytes | None, token: int) -> None:
        method, path = "DELETE" if value is None else "PUT", f"/checkpoints/{key}"
        with Call(self.address, method, path, value or b"", token, _STORE_TIMEOUT) as call:
            call.expect(204)

    def give_up(self, token: int) -> None:
        Call(self.address, "DELETE", "/role", b"", token).close()

    def send(self, method: str, path: str, body: bytes = b"") -> None:
        with Call(self.address, method, path, body) as call:
            call.expect(204)


class Memory:
    """Stands in for the sidecar under BATON_SIDECAR=none."""

    def __init__(self) -> None:
        self._values: dict[str, bytes | None] = {}

    def hold(self, wait: float = 0) -> Hold:
        return Hold(self, None)

    def read(self, key: str, token: int | None) -> bytes | None:
        return self._values.get(key)

    def write(self, key: str, value: bytes | None, token: int) -> None:
        self._values[key] = value

    def give_up(self, token: int) -> None:
        """There is nobody else to take the role."""


Backend = Union[Remote, Memory]
