package io.github.batonha;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Optional;

/**
 * Keeps the role on this member while a piece of work runs. If it ends before it is closed, it interrupts the thread
 * that took it. Any thread may call its methods.
 */
public final class Hold implements AutoCloseable {
    private static final ThreadLocal<Hold> INNERMOST = new ThreadLocal<>();

    final Grant grant;
    private volatile Thread thread;
    private Hold outer;
    private boolean interrupted;
    private boolean closed;

    Hold(Grant grant) {
        this.grant = grant;
    }

    /**
     * Returns the calling thread's open hold.
     *
     * @throws IllegalStateException if it has none
     */
    public static Hold current() {
        Hold hold = innermost();
        if (hold == null) {
            throw new IllegalStateException("this thread has no hold: call Sidecar.hold() or Hold.share(), or run "
                    + "under ActiveFilter, @BatonScheduled or @ActiveOnly, which does not apply to a bean's calls to itself");
        }
        return hold;
    }

    /** Returns the term's token, which is higher in each later term. Send it with writes, to fence them. */
    public long token() {
        return grant.token;
    }

    /**
     * Returns if the work may go on. It does not wait for the sidecar.
     *
     * @throws HoldEndedException if the hold is over
     */
    public void check() {
        String why = whyEnded();
        if (why != null) {
            throw new HoldEndedException("the hold of token " + grant.token + " has ended: " + why);
        }
    }

    /** Says whether {@link #check} would return. Once false, it stays so. */
    public boolean isValid() {
        return whyEnded() == null;
    }

    /** Says whether the work should finish soon, because the role is about to move or the hold is over. */
    public boolean isDraining() {
        return !isValid() || grant.isDraining();
    }

    private String whyEnded() {
        synchronized (grant) {
            return closed ? "it was closed" : grant.whyEnded();
        }
    }

    /** Returns a checkpoint's latest value, as UTF-8 text. */
    public Optional<String> getCheckpoint(String key) {
        return getCheckpointBytes(key).map(value -> new String(value, UTF_8));
    }

    /** Returns a checkpoint's latest value. */
    public Optional<byte[]> getCheckpointBytes(String key) {
        check();
        return grant.checkpoints.get(this, key);
    }

    /** Stores text as UTF-8. See {@link #setCheckpoint(String, byte[])}. */
    public void setCheckpoint(String key, String value) {
        setCheckpoint(key, value.getBytes(UTF_8));
    }

    /** Stores up to 64 KiB for the next active member. If the call throws midway, the write may have been made. */
    public void setCheckpoint(String key, byte[] value) {
        check();
        grant.checkpoints.set(this, key, value);
    }

    /** Deletes a checkpoint, if it exists. */
    public void deleteCheckpoint(String key) {
        check();
        grant.checkpoints.delete(this, key);
    }

    /**
     * Returns a hold for the calling thread that ends when this one would. The role stays until both are closed.
     *
     * @throws HoldEndedException if this hold is over
     */
    public Hold share() {
        synchronized (grant) {
            check();
            return grant.newHold().attach();
        }
    }

    /**
     * Leaves the hold open, but no longer as the calling thread's, which it will not interrupt. Call this before you
     * leave it to another thread to close.
     */
    public void detach() {
        boolean clear;
        synchronized (grant) {
            clear = interrupted && thread == Thread.currentThread();
            thread = null;
        }
        Hold remaining = innermost();
        if (clear) {
            // A pooled thread would carry the interrupt into its next task.
            Thread.interrupted();
            if (remaining != null) {
                remaining.interruptIfEnded();
            }
        }
    }

    /** Lets the role move. On the thread that took the hold, it also clears the hold's interrupt. */
    @Override
    public void close() {
        detach();
        synchronized (grant) {
            closed = true;
            grant.release(this);
        }
    }

    Hold attach() {
        outer = innermost();
        thread = Thread.currentThread();
        INNERMOST.set(this);
        interruptIfEnded();
        return this;
    }

    static Hold innermost() {
        Hold hold = INNERMOST.get();
        while (hold != null && hold.thread == null) {
            hold = hold.outer;
        }
        if (hold == null) {
            INNERMOST.remove();
        } else {
            INNERMOST.set(hold);
        }
        return hold;
    }

    private void interruptIfEnded() {
        synchronized (grant) {
            if (grant.hasEnded()) {
                interrupt();
            }
        }
    }

    /** Is called under the grant's lock, so it cannot come after a detach. */
    void interrupt() {
        // An interrupt that is already there is someone else's, and must outlast the close.
        if (thread != null && !thread.isInterrupted()) {
            interrupted = true;
            thread.interrupt();
        }
    }
}
