package io.github.batonha.spring;

import io.github.batonha.Sidecar;
import io.github.batonha.internal.Log;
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

/** Fires the scheduled methods with Spring's own triggers, when there is no sidecar. */
final class StandaloneScheduler {
    private final Sidecar sidecar;
    private final Map<String, Trigger> triggers = new LinkedHashMap<>();
    private ScheduledThreadPoolExecutor threads;

    StandaloneScheduler(Sidecar sidecar, List<ScheduledMethod> methods) {
        this.sidecar = sidecar;
        for (ScheduledMethod method : methods) {
            try {
                triggers.put(method.name(), new CronTrigger(method.cron(), TimeZone.getTimeZone(method.zone().normalized())));
            } catch (IllegalArgumentException e) {
                throw method.refusal("Spring cannot read its schedule: " + e.getMessage());
            }
        }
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
