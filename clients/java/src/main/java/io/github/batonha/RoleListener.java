package io.github.batonha;

/** Hears of each term's start and end. The two calls alternate, on one thread of the client's. */
public interface RoleListener {
    /**
     * Resets the work in flight. It returns before any other code in this process gets a hold of the term, so it
     * must not wait for another thread that takes one. If it throws, it is called again.
     *
     * @param hold is closed when this method returns
     */
    default void onActive(Hold hold) throws Exception {}

    /** Is called once the role is gone or the sidecar is out of reach, and the term's holds have closed or lapsed. */
    default void onStandby() {}
}
