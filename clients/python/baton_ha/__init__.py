"""A client of baton's sidecar: run a function on the active member only."""

from ._checkpoints import CheckpointReader, Checkpoints
from ._errors import HoldEnded, SidecarError, Standby
from ._hold import Hold
from ._jobs import Run
from ._scope import HoldRequest, current_hold
from ._sidecar import Sidecar

__all__ = [
    "CheckpointReader",
    "Checkpoints",
    "Hold",
    "HoldEnded",
    "HoldRequest",
    "Run",
    "Sidecar",
    "SidecarError",
    "Standby",
    "current_hold",
]
