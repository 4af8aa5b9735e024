package io.github.batonha;

import io.github.batonha.SidecarException.Kind;
import io.github.batonha.internal.Log;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;

/** Keeps the listeners' calls in order with one another, and with the holds that the service gets. */
final class Role {
    /** After so many failures of onActive in one term, another member gets a turn. */
    private static final int MAX_FAILURES = 3;

    /** Is null with no sidecar. */
    private final Address address;
    private final CopyOnWriteArrayList<RoleListener> listeners = new CopyOnWriteArrayList<>();
    private final Set<Grant> admitted = ConcurrentHashMap.newKeySet();
    /** Listeners have their own thread. On a caller's, a reset could be rolled back with the caller's transaction. */
    private final ThreadPoolExecutor calls = new ThreadPoolExecutor(0, 1, 10, TimeUnit.SECONDS, new LinkedBlockingQueue<>(),
            Threads.named("baton-listeners"));
    private volatile Thread calling;
    /** The term that the listeners are in, or 0. */
    private volatile long token;
    /** How many listeners have returned from onActive in that term. */
    private int active;
    private boolean closed;
    /** These belong to the listeners' thread. */
    private long failedToken;
    private int failures;

    Role(Address address) {
        this.address = address;
    }

    synchronized void add(RoleListener listener) {
        listeners.addIfAbsent(listener);
    }

    boolean hasListeners() {
        return !listeners.isEmpty();
    }

    long token() {
        return token;
    }

    synchronized boolean isReady(long wanted) {
        return listeners.isEmpty() || token == wanted && active == listeners.size();
    }

    /** Returns once the listeners have heard of the hold's term, and it may go to the service's code. */
    void admit(Hold hold) {
        admit(hold, () -> false);
    }

    /** The same, but it ends the hold on request, so that a listener which hangs cannot keep a close waiting. */
    void admit(Hold hold, BooleanSupplier cancelled) {
        while (!tryAdmit(hold)) {
            if (Thread.currentThread() == calling) {
                throw new StandbyException("this member is not active while a standby listener runs");
            }
            CompletableFuture<Throwable> call = CompletableFuture.supplyAsync(() -> activate(hold), calls);
            BooleanSupplier over = () -> call.isDone() || !hold.isValid() || cancelled.getAsBoolean();
            if (!Threads.await(hold.grant.hookMillis, over)) {
                Log.error("giving up the role, because a listener has not returned within the sidecar's --hook-timeout", null);
                giveUp(hold.token());
                Threads.await(Long.MAX_VALUE, over);
            }
            if (cancelled.getAsBoolean()) {
                hold.grant.end("its Sidecar was closed");
            }
            hold.check();
            Throwable failure = call.join();
            if (failure != null) {
                throw new SidecarException(Kind.BUSY, "no work may start, because a listener's onActive failed: " + failure, failure);
            }
        }
    }

    private synchronized boolean tryAdmit(Hold hold) {
        checkOpen();
        hold.check();
        boolean ready = isReady(hold.token());
        if (ready) {
            admitted.add(hold.grant);
        }
        return ready;
    }

    synchronized void checkOpen() {
        if (closed) {
            throw new SidecarException("this Sidecar has been closed");
        }
    }

    /** Takes no lock, because the caller has the grant's. */
    void forget(Grant grant) {
        admitted.remove(grant);
    }

    /** Returns what a listener threw, or null. */
    private Throwable activate(Hold waiting) {
        // Only a valid hold shows that its term is the present one, and not one that is over.
        if (!waiting.isValid()) {
            return null;
        }
        long previous = token;
        if (previous != waiting.token()) {
            Threads.await(Long.MAX_VALUE, () -> !waiting.isValid() || standBy(previous));
        }
        try (Hold hold = waiting.share()) {
            for (RoleListener listener = next(hold); listener != null; listener = next(hold)) {
                try {
                    calling = Thread.currentThread();
                    listener.onActive(hold);
                } catch (Exception | Error e) {
                    Log.error("onActive of " + listener.getClass().getName() + " failed, and will be called again", e);
                    countFailure(hold.token());
                    return e;
                } finally {
                    calling = null;
                }
                synchronized (this) {
                    active++;
                }
            }
        } catch (HoldEndedException e) {
            // The caller finds the same.
        }
        return null;
    }

    private void countFailure(long failed) {
        failures = failed == failedToken ? failures + 1 : 1;
        failedToken = failed;
        if (failures >= MAX_FAILURES && address != null) {
            giveUp(failed);
        }
    }

    private void giveUp(long term) {
        try {
            Connection.open(address, "DELETE /role", term, Connection.EMPTY, Connection.TIMEOUT, () -> {}).close();
        } catch (SidecarException e) {
            Log.error("could not give up the role", e);
        }
    }

    private synchronized RoleListener next(Hold hold) {
        hold.check();
        if (closed) {
            return null;
        }
        token = hold.token();
        return active < listeners.size() ? listeners.get(active) : null;
    }

    /** Tells the listeners that a term is over, once it has no valid hold, unless that is cancelled first. */
    Future<?> end(long ended, BooleanSupplier cancelled) {
        return calls.submit(() -> Threads.await(Long.MAX_VALUE, () -> cancelled.getAsBoolean() || standBy(ended)));
    }

    /** Returns false, having done nothing, while the term has a valid hold. */
    private boolean standBy(long ended) {
        int count;
        synchronized (this) {
            if (token != ended) {
                return true;
            }
            if (admitted.stream().anyMatch(grant -> grant.token == ended && grant.whyEnded() == null)) {
                return false;
            }
            count = active;
            active = 0;
            token = 0;
        }
        calling = Thread.currentThread();
        while (count-- > 0) {
            try {
                listeners.get(count).onStandby();
            } catch (RuntimeException | Error e) {
                Log.error("onStandby of " + listeners.get(count).getClass().getName() + " failed", e);
            }
        }
        calling = null;
        return true;
    }

    synchronized void open() {
        closed = false;
    }

    /** Gives the open holds some time, ends those that are left, and tells the listeners. */
    void close(long millis) {
        synchronized (this) {
            closed = true;
        }
        Threads.await(millis, () -> admitted.stream().allMatch(grant -> grant.whyEnded() != null));
        admitted.forEach(grant -> grant.end("its Sidecar was closed"));
        if (token != 0) {
            Future<?> call = end(token, () -> false);
            if (Thread.currentThread() != calling && !Threads.await(millis, call::isDone)) {
                Log.error("closing although a listener has not returned", null);
            }
        }
    }
}
