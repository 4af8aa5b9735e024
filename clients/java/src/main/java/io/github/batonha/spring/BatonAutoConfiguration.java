package io.github.batonha.spring;

import org.springframework.context.annotation.Import;

/**
 * Is loaded by Spring Boot, so that a forgotten {@link EnableBaton} cannot let ActiveOnly methods run everywhere. It
 * connects only if a bean uses baton.
 */
@Import(BatonSpring.IfUsed.class)
public class BatonAutoConfiguration {}
