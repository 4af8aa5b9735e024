package io.github.batonha.internal;

import io.github.batonha.SidecarException;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.util.concurrent.TimeUnit;

/** The client's log, which goes to java.util.logging unless the service routes System.Logger elsewhere. */
public final class Log {
    private static final Logger LOGGER = System.getLogger("io.github.batonha");

    private Log() {}

    public static void warn(String message) {
        LOGGER.log(Level.WARNING, "baton: " + message);
    }

    /** The cause may be null. */
    public static void error(String message, Throwable cause) {
        LOGGER.log(Level.ERROR, "baton: " + message, cause);
    }

    /** Logs a fault at once, and then every 10 s while it lasts. */
    public static final class Alarm {
        private static final long INTERVAL = TimeUnit.SECONDS.toNanos(10);

        private volatile boolean raised;
        private long logged;

        public synchronized void raise(String what, Throwable cause) {
            if (!raised || System.nanoTime() - logged >= INTERVAL) {
                raised = true;
                logged = System.nanoTime();
                error(what + ": " + cause.getMessage(), cause instanceof SidecarException ? null : cause);
            }
        }

        public void clear(String message) {
            if (raised) {
                raised = false;
                LOGGER.log(Level.INFO, "baton: " + message);
            }
        }
    }
}
