package io.github.batonha;

import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/** A job and its schedule. Each setting takes what the flag of {@code baton cron run} takes. */
public final class Job {
    /** What a job does. An exception makes the outcome {@code failed}. */
    @FunctionalInterface
    public interface Work {
        void run(Run run) throws Exception;
    }

    final String name;
    final Work work;
    private final Map<String, Object> fields = new TreeMap<>();

    /**
     * @param name up to 100 letters, digits, '_', '-' and '.'
     * @param schedule a cron expression, or such as "@every 90s"
     */
    public Job(String name, String schedule, Work work) {
        this.name = Names.check("job name", name);
        this.work = Objects.requireNonNull(work, "work");
        set("name", name).set("schedule", schedule);
    }

    /** Sets the time zone, such as "America/New_York". */
    public Job zone(String zone) {
        return set("zone", zone);
    }

    /** Sets the schedule's syntax: "unix", "spring" or "quartz". */
    public Job dialect(String dialect) {
        return set("dialect", dialect);
    }

    /** Sets how late a run may start: such as "10m", or "latest" or "off". */
    public Job catchUp(String catchUp) {
        return set("catch_up", catchUp);
    }

    /** Sets whether an interrupted run is started again. */
    public Job rerun(boolean rerun) {
        return set("rerun", rerun);
    }

    /** Sets what happens when the job is due while it runs: "wait", "skip" or "allow". */
    public Job overlap(String overlap) {
        return set("overlap", overlap);
    }

    /** Sets how long a run may take, such as "5m". */
    public Job timeLimit(String timeLimit) {
        return set("time_limit", timeLimit);
    }

    private Job set(String field, Object value) {
        fields.put(field, Objects.requireNonNull(value, field));
        return this;
    }

    String json() {
        return Json.write(fields);
    }
}
