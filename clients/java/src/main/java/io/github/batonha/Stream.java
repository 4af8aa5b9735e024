package io.github.batonha;

import io.github.batonha.SidecarException.Kind;
import io.github.batonha.internal.Log;

/** A thread that follows one of the sidecar's streams, and connects again whenever it ends. */
abstract class Stream {
    private static final long TICK_MILLIS = 100;

    private final Log.Alarm alarm = new Log.Alarm();
    private final String name;
    private Thread thread;
    private Deadline silence;
    private long timeout;
    volatile boolean stopping;

    Stream(String name) {
        this.name = name;
    }

    abstract Connection connect();

    /** Returns, or throws, when the stream should be closed. */
    abstract void follow(Connection stream);

    /** Is called when the stream goes silent, and after each attempt to connect that finds no sidecar. */
    void unreachable() {}

    /** The stream may be null, for one that is yet to be opened. */
    final void start(Connection first) {
        thread = Threads.named("baton-" + name).newThread(() -> run(first));
        // Like a scheduler's thread, it keeps a program running whose main has returned.
        thread.setDaemon(false);
        thread.start();
    }

    final void stop() {
        stopping = true;
        Threads.await(Long.MAX_VALUE, () -> !thread.isAlive());
    }

    private void run(Connection first) {
        for (Connection stream = first; stream != null || !stopping; stream = null) {
            try {
                stream = stream == null ? connect() : stream;
                alarm.clear("the sidecar's " + name + " stream is open");
                timeout = Connection.TIMEOUT;
                silence = new Deadline(timeout);
                follow(stream);
            } catch (RuntimeException | Error e) {
                // Without this thread, no job would ever run here again.
                alarm.raise("the " + name + " stream is down", e);
                if (stream == null && !(e instanceof SidecarException && ((SidecarException) e).kind == Kind.BUSY)) {
                    unreachable();
                }
            } finally {
                if (stream != null) {
                    stream.close();
                }
            }
            Threads.await(TICK_MILLIS, () -> stopping);
        }
    }

    /** Returns the next line, or null after a moment without one. It throws if the sidecar has gone silent. */
    final Json next(Connection stream) {
        boolean late = silence.passed();
        String text = stream.poll(TICK_MILLIS);
        if (text == null) {
            if (late) {
                unreachable();
                throw stream.unreachable("it has sent nothing for " + timeout + " ms", null);
            }
            return null;
        }
        Json line = Json.parse(text);
        timeout = line.number("timeout_ms") > 0 ? line.number("timeout_ms") : timeout;
        silence = new Deadline(timeout);
        return line;
    }
}
