package io.github.batonha;

/** The end of a wait. */
final class Deadline {
    private final long start = System.nanoTime();
    final long millis;

    Deadline(long millis) {
        this.millis = millis;
    }

    long left() {
        return millis - (System.nanoTime() - start) / 1_000_000;
    }

    boolean passed() {
        return left() <= 0;
    }
}
