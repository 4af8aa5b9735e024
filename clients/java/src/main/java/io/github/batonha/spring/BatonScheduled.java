package io.github.batonha.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Runs a bean's method once for each scheduled time, on the active member. Use it in place of Spring's Scheduled. The
 * method takes no parameter, or a Run or a Hold. Each text may have ${...} placeholders.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
public @interface BatonScheduled {
    /** A cron expression in Spring's dialect, or "-" to leave the job out. */
    String cron();

    /** The time zone. The default is the JVM's. */
    String zone() default "";

    /** The name under which the job is stored. The default is such as "Invoices.send", from the class and the method. */
    String name() default "";

    /** How late a run may start: such as "10m", or "latest" or "off". The default is a minute. */
    String catchUp() default "";

    /** Whether an interrupted run is started again. */
    boolean rerun() default false;

    /** What happens when the job is due while it runs: "wait", which is the default, "skip" or "allow". */
    String overlap() default "";

    /** How long a run may take, such as "5m". The default is no limit. */
    String timeLimit() default "";
}
