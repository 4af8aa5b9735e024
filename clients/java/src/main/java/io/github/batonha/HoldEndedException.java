package io.github.batonha;

/** The hold is over for good, and the work under it must stop. */
public final class HoldEndedException extends RuntimeException {
    private static final long serialVersionUID = 1;

    public HoldEndedException(String message) {
        super(message);
    }
}
