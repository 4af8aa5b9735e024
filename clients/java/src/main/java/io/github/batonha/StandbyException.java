package io.github.batonha;

/** The sidecar has answered that this member is not active. No work was begun. */
public final class StandbyException extends RuntimeException {
    private static final long serialVersionUID = 1;

    public StandbyException(String message) {
        super(message);
    }
}
