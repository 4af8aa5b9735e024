package io.github.batonha.spring;

import io.github.batonha.Sidecar;
import io.github.batonha.internal.Log;
import java.time.Duration;
import java.time.format.DateTimeParseException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TimeZone;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.Trigger;
import org.springframework.scheduling.concurrent.ConcurrentTaskScheduler;
import org.springframework.scheduling.support.CronTrigger;
import org.springframework.scheduling.support.PeriodicTrigger;

/** Fires the scheduled methods with Spring's own triggers, when there is no sidecar. */
final class StandaloneScheduler {
    private static final String EVERY = "@every ";

    private final Sidecar sidecar;
    private final Map<String, Trigger> triggers = new LinkedHashMap<>();
    private ScheduledThreadPoolExecutor threads;

    StandaloneScheduler(Sidecar sidecar, List<ScheduledMethod> methods) {
        this.sidecar = sidecar;
        for (ScheduledMethod method : methods) {
            try {
                triggers.put(method.name(), trigger(method));
            } catch (IllegalArgumentException | DateTimeParseException e) {
                throw method.refusal("with no sidecar, its schedule \"" + method.cron() + "\" cannot be read: " + e.getMessage());
            }
        }
    }

    /** Spring 6 gave Trigger another abstract method, so this must not implement one of its own. */
    private static Trigger trigger(ScheduledMethod method) {
        if (!method.cron().startsWith(EVERY)) {
            return new CronTrigger(method.cron(), TimeZone.getTimeZone(method.zone().normalized()));
        }
        long millis = Duration.parse("PT" + method.cron().substring(EVERY.length()).strip()).toMillis();
        if (millis < 1000) {
            throw new IllegalArgumentException("give an interval of at least 1s");
        }
        PeriodicTrigger trigger = new PeriodicTrigger(millis);
        trigger.setFixedRate(true);
        // As in the sidecar, the intervals count from the start of 1970.
        trigger.setInitialDelay(millis - System.currentTimeMillis() % millis);
        return trigger;
    }

    void start() {
        // A run that ends after the stop asks for its next time, which is then dropped.
        threads = new ScheduledThreadPoolExecutor(triggers.size(), new ThreadPoolExecutor.DiscardPolicy());
        threads.setExecuteExistingDelayedTasksAfterShutdownPolicy(false);
        TaskScheduler scheduler = new ConcurrentTaskScheduler(threads);
        triggers.forEach((name, trigger) -> scheduler.schedule(() -> run(name), trigger));
    }

    private void run(String name) {
        try {
            sidecar.runNow(name);
        } catch (Exception e) {
            Log.error("the run of " + name + " failed", e);
        }
    }

    void stop() {
        threads.shutdown();
    }
}
