"""Where the sidecar is."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ._errors import SidecarError

_FORM = re.compile(
    r"(?:http://)?(?:\[([0-9a-f:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{0,63})):(\d{1,5})/?",
    re.ASCII | re.IGNORECASE,
)
_LOOPBACK = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
_FIX = (
    "set BATON_SIDECAR to the address of baton run --sidecar, such as 127.0.0.1:8009,"
    " or to none to run with no sidecar"
)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def find(given: str | None) -> Address | None:
    """Returns the given address, or else that of BATON_SIDECAR. None stands for "none"."""
    text = (os.environ.get("BATON_SIDECAR", "") if given is None else given).strip()
    if text == "none":
        return None
    if not text and given is None:
        raise SidecarError(f"BATON_SIDECAR is not set; {_FIX}")
    match = _FORM.fullmatch(text)
    if not match or not 0 < int(match[3]) < 65536:
        # The text is left out, because a URL that was set by mistake may hold a password.
        what = "BATON_SIDECAR" if given is None else "the address given to Sidecar()"
        raise SidecarError(f"{what} is not HOST:PORT; {_FIX}")
    host = match[1] or match[2]
    return Address(_LOOPBACK.get(host, host), int(match[3]))
