package io.github.batonha;

import io.github.batonha.internal.Log;
import java.util.Collection;
import java.util.stream.Collectors;

/** Names the jobs with POST /jobs, answers the pings, and passes on the runs. */
final class JobStream extends Stream {
    private final Address address;
    private final String request;
    private final Runs runs;
    private final Log.Alarm pings = new Log.Alarm();

    JobStream(Address address, Collection<Job> jobs, Runs runs) {
        super("jobs");
        this.address = address;
        this.request = jobs.stream().map(Job::json).collect(Collectors.joining(",", "{\"jobs\":[", "]}"));
        this.runs = runs;
    }

    @Override
    Connection connect() {
        return Connection.open(address, "POST /jobs", request, Connection.TIMEOUT).expect(200, "the jobs");
    }

    @Override
    void follow(Connection stream) {
        String path = null;
        boolean leaving = false;
        while (true) {
            if (stopping && !leaving && path != null) {
                leaving = true;
                if (!call("DELETE " + path, "to shut down")) {
                    return;
                }
            }
            Json line = next(stream);
            switch (line == null ? "" : line.text("type")) {
                case "connected":
                    path = "/connections/" + line.text("connection");
                    break;
                case "ping":
                    answerPing(path);
                    break;
                case "run":
                    runs.start(line);
                    break;
                case "closed":
                    if (!stopping) {
                        Log.warn("the sidecar closed the connection: " + line.text("reason"));
                    }
                    return;
                default:
                    break;
            }
        }
    }

    private void answerPing(String path) {
        try {
            // If the connection has been dropped, a later line says why.
            call("POST " + path, "the answer to a ping");
            pings.clear("the sidecar gets the answers to its pings again");
        } catch (SidecarException e) {
            // The next answer may be in time, whereas closing the stream would end the term.
            pings.raise("cannot answer a ping", e);
        }
    }

    /** Says whether the sidecar still has the connection. */
    private boolean call(String request, String what) {
        try (Connection answer = Connection.open(address, request, "", Connection.TIMEOUT)) {
            if (answer.status == 404) {
                return false;
            }
            if (answer.status / 100 != 2) {
                answer.expect(204, what);
            }
            return true;
        }
    }
}
