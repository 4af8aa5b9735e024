package io.github.batonha;

/** A reading of the clocks, for timing a hold. */
final class Moment {
    private final long monotonic = System.nanoTime();
    private final long wall = System.currentTimeMillis();

    /**
     * Returns the milliseconds since then, rounded up. nanoTime stands still while the machine is suspended, and
     * the wall clock can be set back, so the one that has gone further counts.
     */
    long age() {
        return Math.max((System.nanoTime() - monotonic) / 1_000_000, System.currentTimeMillis() - wall) + 1;
    }
}
