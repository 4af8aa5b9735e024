"""The exceptions, and the log."""

import logging

log = logging.getLogger("baton_ha")


class Standby(Exception):
    """This member is not active, so the work must not be done here."""


class HoldEnded(Exception):
    """The hold is over, and another member may be active. The work must stop."""


class SidecarError(Exception):
    """The sidecar cannot be reached, or refuses. Nothing is known of the role."""


class Unreachable(SidecarError):
    """No answer came, as when the sidecar has yet to start."""


class Conflict(SidecarError):
    """The sidecar answered 409."""
