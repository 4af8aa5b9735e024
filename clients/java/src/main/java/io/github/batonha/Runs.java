package io.github.batonha;

import io.github.batonha.internal.Log;
import java.time.OffsetDateTime;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Does the runs that are due, each on a thread and under a hold, and reports their outcomes. */
final class Runs {
    private static final int MAX_ERROR_LENGTH = 1_000;

    private final Address address;
    private final Role role;
    private final Checkpoints checkpoints;
    private final Map<String, Job> jobs;
    private final ExecutorService threads = Executors.newCachedThreadPool(Threads.named("baton-run"));

    Runs(Address address, Role role, Checkpoints checkpoints, Map<String, Job> jobs) {
        this.address = address;
        this.role = role;
        this.checkpoints = checkpoints;
        this.jobs = Map.copyOf(jobs);
    }

    void start(Json line) {
        threads.execute(() -> {
            String path = "/runs/" + line.text("run");
            String what = "the run of " + line.text("job") + " for " + line.text("scheduled");
            try (Hold hold = Grant.of(role, checkpoints, Connection.open(address, "GET " + path, "", Connection.TIMEOUT).expect(200, what))) {
                String report = Json.write(run(line, hold, what));
                try (Connection answer = Connection.open(address, "POST " + path, report, Connection.TIMEOUT)) {
                    // Once the hold has ended, the sidecar may have recorded the run and forgotten it.
                    if (answer.status / 100 != 2 && hold.isValid()) {
                        answer.expect(204, "the outcome");
                    }
                }
            } catch (SidecarException e) {
                Log.error("cannot start or report " + what + ": " + e.getMessage(), null);
            }
        });
    }

    private Map<String, String> run(Json line, Hold hold, String what) {
        Throwable failure = null;
        try {
            role.admit(hold);
            // The job gets a hold of its own, so that closing it cannot come before the report.
            try (Hold shared = hold.share()) {
                Job job = jobs.get(line.text("job"));
                job.work.run(new Run(job.name, OffsetDateTime.parse(line.text("scheduled")).toInstant(), (int) line.number("attempt"), shared));
            }
        } catch (Exception | Error e) {
            failure = e;
        }
        String ended = hold.grant.whyEnded();
        if (ended != null) {
            boolean expected = failure instanceof HoldEndedException || failure instanceof InterruptedException;
            Log.error(what + " was interrupted: " + ended, expected ? null : failure);
            return Map.of("outcome", "interrupted");
        }
        if (failure != null) {
            Log.error(what + " failed", failure);
            String error = failure.toString();
            return Map.of("outcome", "failed", "error", error.substring(0, Math.min(error.length(), MAX_ERROR_LENGTH)));
        }
        return Map.of("outcome", "succeeded");
    }

    void close(long millis) {
        threads.shutdown();
        if (!Threads.await(millis, threads::isTerminated)) {
            Log.error("closing although a job has not returned: it should call check(), and heed interrupts", null);
        }
    }
}
