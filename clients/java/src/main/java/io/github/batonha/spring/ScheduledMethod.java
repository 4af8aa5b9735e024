package io.github.batonha.spring;

import io.github.batonha.Hold;
import io.github.batonha.Job;
import io.github.batonha.Run;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.time.DateTimeException;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.scheduling.annotation.Schedules;
import org.springframework.util.StringValueResolver;

/** Makes a job of a {@link BatonScheduled} method. */
final class ScheduledMethod {
    private final Class<?> type;
    private final Method method;
    private final BatonScheduled settings;
    private final StringValueResolver resolver;

    ScheduledMethod(Class<?> type, Method method, BatonScheduled settings, StringValueResolver resolver) {
        this.type = type;
        this.method = method;
        this.settings = settings;
        this.resolver = resolver;
    }

    String cron() {
        return resolve(settings.cron());
    }

    String name() {
        String name = resolve(settings.name());
        return name.isEmpty() ? type.getSimpleName() + "." + method.getName() : name;
    }

    ZoneId zone() {
        String zone = resolve(settings.zone());
        try {
            // The sidecar's own zone may differ, which would move the job to another hour than under Scheduled.
            return zone.isEmpty() ? ZoneId.systemDefault() : ZoneId.of(zone, ZoneId.SHORT_IDS);
        } catch (DateTimeException e) {
            throw refusal("\"" + zone + "\" is not a time zone: give one such as America/New_York");
        }
    }

    /** Takes the bean as others get it, so that the call goes through its proxy. */
    Job job(Object bean) {
        check();
        boolean proxied = AopUtils.isAopProxy(bean) && !Modifier.isStatic(method.getModifiers());
        Method callable = proxied ? Methods.onProxy(BatonScheduled.class, method, bean) : method;
        callable.setAccessible(true);
        Job job;
        try {
            job = new Job(name(), cron(), run -> call(bean, callable, run));
        } catch (IllegalArgumentException e) {
            throw refusal(e.getMessage() + ". Set the name attribute");
        }
        job.dialect("spring").zone(zoneName()).rerun(settings.rerun());
        ifSet(settings.catchUp(), job::catchUp);
        ifSet(settings.overlap(), job::overlap);
        ifSet(settings.timeLimit(), job::timeLimit);
        return job;
    }

    private void check() {
        Class<?>[] parameters = method.getParameterTypes();
        if (parameters.length > 1 || parameters.length == 1 && parameters[0] != Run.class && parameters[0] != Hold.class) {
            throw refusal("of its parameters: give it none, or one Run or Hold");
        }
        if (Methods.has(method, Scheduled.class) || Methods.has(method, Schedules.class)) {
            throw refusal("its @Scheduled would run it on every member: remove that");
        }
        Class<?> result = method.getReturnType();
        if (Methods.has(method, Async.class) || AnnotatedElementUtils.findMergedAnnotation(type, Async.class) != null
                || Future.class.isAssignableFrom(result) || CompletionStage.class.isAssignableFrom(result)) {
            throw refusal("it is asynchronous, and its work would outlast the run: make it block, as each run has a thread");
        }
        Methods.checkNotReactive(BatonScheduled.class, method);
    }

    private void call(Object bean, Method callable, Run run) throws Exception {
        try {
            if (method.getParameterCount() == 0) {
                callable.invoke(bean);
            } else {
                callable.invoke(bean, method.getParameterTypes()[0] == Run.class ? run : run.hold());
            }
        } catch (InvocationTargetException e) {
            if (e.getCause() instanceof Error) {
                throw (Error) e.getCause();
            }
            throw e.getCause() instanceof Exception ? (Exception) e.getCause() : e;
        }
    }

    /** Returns the zone's name in the IANA database, where a fixed offset has the opposite sign. */
    private String zoneName() {
        ZoneId zone = zone().normalized();
        if (!(zone instanceof ZoneOffset)) {
            return zone.getId();
        }
        int seconds = ((ZoneOffset) zone).getTotalSeconds();
        if (seconds % 3600 != 0) {
            throw refusal("its time zone " + zone + " has no name: give a zone such as Asia/Kolkata");
        }
        return seconds == 0 ? "UTC" : "Etc/GMT" + (seconds > 0 ? "-" : "+") + Math.abs(seconds / 3600);
    }

    private void ifSet(String setting, Consumer<String> set) {
        String value = resolve(setting);
        if (!value.isEmpty()) {
            set.accept(value);
        }
    }

    private String resolve(String setting) {
        String value = resolver.resolveStringValue(setting);
        if (value == null || value.contains("${")) {
            throw refusal("no property fills " + setting + ": set it, or give the placeholder a default");
        }
        return value.strip();
    }

    IllegalStateException refusal(String why) {
        return Methods.refusal(BatonScheduled.class, method, why);
    }
}
