package io.github.batonha;

import java.time.Instant;

/** One run of a job. */
public final class Run {
    private final String job;
    private final Instant scheduled;
    private final int attempt;
    private final Hold hold;

    Run(String job, Instant scheduled, int attempt, Hold hold) {
        this.job = job;
        this.scheduled = scheduled;
        this.attempt = attempt;
        this.hold = hold;
    }

    /** Returns the job's name. */
    public String job() {
        return job;
    }

    /** Returns the time that this run is for. A rerun has the same, so it is a good key for detecting a repeat. */
    public Instant scheduled() {
        return scheduled;
    }

    /** Returns 1, or more in a rerun. */
    public int attempt() {
        return attempt;
    }

    /** Returns the run's hold, which the client closes. */
    public Hold hold() {
        return hold;
    }

    @Override
    public String toString() {
        return "the run of " + job + " for " + scheduled;
    }
}
