package io.github.batonha;

import io.github.batonha.internal.Log;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Supplier;

/** Follows GET /role, so that listeners hear of a change even when the service takes no hold. */
final class RoleStream extends Stream {
    private static final long RETRY_MILLIS = 1_000;

    private final Address address;
    private final Role role;
    private final Supplier<Hold> holds;
    private final Log.Alarm alarm = new Log.Alarm();
    private Future<?> ending = CompletableFuture.completedFuture(null);
    private volatile boolean reachable;
    private Deadline retry = new Deadline(0);

    RoleStream(Address address, Role role, Supplier<Hold> holds) {
        super("role");
        this.address = address;
        this.role = role;
        this.holds = holds;
    }

    @Override
    Connection connect() {
        return Connection.open(address, "GET /role", "", Connection.TIMEOUT).expect(200, "to stream the role");
    }

    @Override
    void follow(Connection stream) {
        Json state = null;
        while (!stopping) {
            Json line = next(stream);
            state = line == null || line.text("state").isEmpty() ? state : line;
            if (state == null) {
                continue;
            }
            reachable = true;
            long token = role.token();
            // A hold can bring a term before the stream does. An older line must not end that term, so ask afresh.
            if (token != 0 && ending.isDone() && isOver(token, state) && isOver(token, ask())) {
                ending = role.end(token, () -> false);
            }
            if (state.number("token") != 0 && !role.isReady(state.number("token")) && retry.passed()) {
                activate();
            }
        }
    }

    private static boolean isOver(long token, Json state) {
        String active = state.object("active").text("id");
        // While the term drains, a run that was claimed in it may still arrive.
        boolean draining = state.text("state").equals("switching") && (active.isEmpty() || active.equals(state.text("id")));
        return state.number("token") != token && !draining;
    }

    private Json ask() {
        try (Connection stream = connect()) {
            return Json.parse(stream.line());
        }
    }

    private void activate() {
        try (Hold hold = holds.get()) {
            role.admit(hold, () -> stopping);
            alarm.clear("the listeners have been told that this member is active");
        } catch (StandbyException | HoldEndedException e) {
            // The role has moved on, as the next line will say.
        } catch (SidecarException e) {
            alarm.raise("cannot tell the listeners that this member is active", e);
            retry = new Deadline(RETRY_MILLIS);
        }
    }

    @Override
    void unreachable() {
        reachable = false;
        if (role.token() != 0 && ending.isDone()) {
            // If the sidecar is back before the holds have lapsed, the term may go on.
            ending = role.end(role.token(), () -> reachable);
        }
    }
}
