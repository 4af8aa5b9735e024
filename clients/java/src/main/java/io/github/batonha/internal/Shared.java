package io.github.batonha.internal;

import io.github.batonha.Sidecar;

/** The service's Sidecar, for a filter that a container makes. With one of its own, it would not wait for listeners. */
public final class Shared {
    private static volatile Sidecar sidecar;

    private Shared() {}

    public static void set(Sidecar latest) {
        sidecar = latest;
    }

    static Sidecar get() {
        return sidecar;
    }
}
