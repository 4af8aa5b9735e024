package io.github.batonha;

import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** Makes the client's threads, and waits for them. */
final class Threads {
    private Threads() {}

    static ThreadFactory named(String name) {
        return task -> {
            // The first caller may be a request, whose thread-local values must not outlive it here.
            Thread thread = new Thread(null, task, name, 0, false);
            thread.setDaemon(true);
            return thread;
        };
    }

    /** Waits for a condition, and says whether it came. An interrupt is kept for the caller. */
    static boolean await(long millis, BooleanSupplier done) {
        Deadline deadline = new Deadline(millis);
        boolean interrupted = false;
        try {
            while (!done.getAsBoolean()) {
                if (deadline.passed()) {
                    return false;
                }
                interrupted |= Thread.interrupted();
                LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(5));
            }
            return true;
        } finally {
            if (interrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }
}
