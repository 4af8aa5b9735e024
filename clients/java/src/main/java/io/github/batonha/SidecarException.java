package io.github.batonha;

/**
 * The sidecar cannot be reached, it refuses a request, or a listener failed. This says nothing about the role, so
 * never treat it as "this member is a standby".
 */
public final class SidecarException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** Whether the same request may succeed later, as far as a start is concerned. */
    enum Kind { DOWN, BUSY, WRONG }

    final Kind kind;

    public SidecarException(String message) {
        this(Kind.WRONG, message, null);
    }

    SidecarException(Kind kind, String message, Throwable cause) {
        super(message, cause);
        this.kind = kind;
    }
}
