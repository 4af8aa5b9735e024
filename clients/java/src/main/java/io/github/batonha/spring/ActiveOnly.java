package io.github.batonha.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Runs a bean's method under a hold. On a standby, a void method is skipped, and any other throws StandbyException.
 * Like any annotation that Spring applies with a proxy, it does not apply to a bean's calls to itself.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
public @interface ActiveOnly {}
