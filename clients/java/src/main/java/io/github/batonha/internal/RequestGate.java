package io.github.batonha.internal;

import io.github.batonha.Hold;
import io.github.batonha.HoldEndedException;
import io.github.batonha.Sidecar;
import io.github.batonha.SidecarException;
import io.github.batonha.StandbyException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** Decides which requests are served, for the filters of both servlet APIs. */
public final class RequestGate {
    public static final String REFUSAL = "This member is not active.\n";
    private static final Duration WAIT = Duration.ofSeconds(30);

    private final Sidecar given;
    private final List<String> excluded = new CopyOnWriteArrayList<>();
    private final Log.Alarm alarm = new Log.Alarm();
    private Sidecar own;

    /** The sidecar may be null, for that of the service. */
    public RequestGate(Sidecar given) {
        this.given = given;
    }

    /** Takes the filter's "exclude" parameter, which may be null. */
    public void configure(String paths) {
        for (String path : paths == null ? new String[0] : paths.split("[,\\s]+")) {
            if (!path.isEmpty()) {
                exclude(path);
            }
        }
    }

    public void exclude(String... paths) {
        for (String path : paths) {
            if (!path.matches("/[^*]*|(/[^*]*)?/\\*")) {
                throw new IllegalArgumentException("cannot exclude \"" + path + "\": give a path such as /health, or a prefix such as /static/*");
            }
            excluded.add(path);
        }
    }

    /** Takes the path as the container has decoded and normalized it, so that /health/../pay is not left out. */
    public boolean excludes(String servletPath, String pathInfo) {
        String path = pathInfo == null ? servletPath : servletPath + pathInfo;
        for (String pattern : excluded) {
            if (pattern.endsWith("*") ? (path + "/").startsWith(pattern.substring(0, pattern.length() - 1)) : path.equals(pattern)) {
                return true;
            }
        }
        return false;
    }

    /** Returns null if the request must get 503. */
    public Hold hold() {
        Hold hold = null;
        try {
            hold = sidecar().hold(WAIT);
        } catch (StandbyException | HoldEndedException e) {
            // Another member will serve it.
        } catch (SidecarException e) {
            alarm.raise("answering requests with 503", e);
            return null;
        }
        alarm.clear("the sidecar decides on requests again");
        return hold;
    }

    private Sidecar sidecar() {
        Sidecar sidecar = given == null ? Shared.get() : given;
        return sidecar == null ? own() : sidecar;
    }

    private synchronized Sidecar own() {
        // It is never started: its empty list of jobs would keep out that of a Sidecar which starts later.
        own = own == null ? new Sidecar() : own;
        return own;
    }
}
