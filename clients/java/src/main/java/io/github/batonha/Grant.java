package io.github.batonha;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** The stream behind one or more {@link Hold}s, and the time that it grants. Its lock guards those holds too. */
final class Grant {
    private static final long POLL_MILLIS = 20;
    /** Notices the end of holds whose threads are not checking. One thread serves them all. */
    private static final ScheduledThreadPoolExecutor TIMER = new ScheduledThreadPoolExecutor(1, Threads.named("baton-holds"));

    static {
        TIMER.setRemoveOnCancelPolicy(true);
        TIMER.setKeepAliveTime(10, TimeUnit.SECONDS);
        TIMER.allowCoreThreadTimeOut(true);
    }

    final long token;
    /** How long the listeners may take to begin the term. */
    final long hookMillis;
    final Checkpoints checkpoints;
    private final Role role;
    /** Is null with no sidecar. */
    private final Connection stream;
    private final List<Hold> holds = new ArrayList<>(2);
    private Future<?> nextPoll;
    private Moment read;
    private long validMillis;
    private long untilMillis;
    private boolean draining;
    private String end;

    private Grant(Role role, Checkpoints checkpoints, Connection stream, long token, long hookMillis) {
        this.role = role;
        this.checkpoints = checkpoints;
        this.stream = stream;
        this.token = token;
        this.hookMillis = hookMillis;
    }

    /** Returns a hold, as yet of no thread, that lasts as long as the stream allows. */
    static Hold of(Role role, Checkpoints checkpoints, Connection stream) {
        try {
            Json first = Json.parse(stream.line());
            stream.stopWaiting();
            Grant grant = new Grant(role, checkpoints, stream, first.number("token"), first.number("hook_timeout_ms"));
            grant.accept(first);
            Hold hold = grant.newHold();
            grant.poll();
            return hold;
        } catch (RuntimeException e) {
            stream.close();
            throw e;
        }
    }

    static Hold standalone(Role role, Checkpoints checkpoints, long token) {
        return new Grant(role, checkpoints, null, token, Long.MAX_VALUE).newHold();
    }

    synchronized Hold newHold() {
        Hold hold = new Hold(this);
        holds.add(hold);
        return hold;
    }

    boolean belongsTo(Role other) {
        return role == other;
    }

    /** Reads what has arrived, without waiting, and returns why the grant is over, or null. */
    synchronized String whyEnded() {
        try {
            // The time comes first, so that a line which was read late cannot undo a lapse.
            while (end == null && stream != null) {
                if (left() <= 0) {
                    end("its time ran out with no word from the sidecar");
                    break;
                }
                String line = stream.poll();
                if (line == null) {
                    break;
                }
                accept(Json.parse(line));
            }
        } catch (SidecarException e) {
            end(e.getMessage());
        }
        return end;
    }

    /** Says whether the end has been noticed. */
    synchronized boolean hasEnded() {
        return end != null;
    }

    synchronized boolean isDraining() {
        return whyEnded() != null || draining;
    }

    private long left() {
        return Math.min(untilMillis - stream.sent.age(), validMillis - read.age());
    }

    private void accept(Json line) {
        String state = line.text("state");
        if (state.equals("ended")) {
            end(line.text("reason").isEmpty() ? "the sidecar ended it" : line.text("reason"));
        } else if (!state.isEmpty() || read == null) {
            read = new Moment();
            validMillis = line.number("valid_ms");
            untilMillis = line.number("until_ms");
            draining = state.equals("draining");
        }
    }

    private synchronized void poll() {
        if (whyEnded() == null) {
            nextPoll = TIMER.schedule(this::poll, Math.max(1, Math.min(POLL_MILLIS, left() / 2)), TimeUnit.MILLISECONDS);
        }
    }

    /** Ends the grant. The stream stays open, so that the sidecar knows that the work has yet to stop. */
    synchronized void end(String why) {
        if (end == null) {
            end = why;
            holds.forEach(Hold::interrupt);
        }
    }

    synchronized void release(Hold hold) {
        if (!holds.remove(hold) || !holds.isEmpty()) {
            return;
        }
        end("it was closed");
        if (nextPoll != null) {
            nextPoll.cancel(false);
        }
        if (stream != null) {
            stream.close();
        }
        role.forget(this);
    }
}
