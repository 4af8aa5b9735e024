package io.github.batonha;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.batonha.SidecarException.Kind;
import io.github.batonha.internal.Log;
import io.github.batonha.internal.Shared;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ConcurrentSkipListMap;

/** The client of the sidecar beside this service. Make one for the process. It is safe for any number of threads. */
public final class Sidecar implements AutoCloseable {
    private static final long START_MILLIS = 10_000;
    private static final long CLOSE_MILLIS = 10_000;
    private static final Duration MAX_WAIT = Duration.ofMinutes(1);
    /** Is below every real token, so that a process with no sidecar cannot fence a group out of its data. */
    private static final long STANDALONE_TOKEN = 1;

    /** Is null with no sidecar. */
    private final Address address;
    private final Checkpoints checkpoints;
    private final Role role;
    private final Map<String, Job> jobs = new ConcurrentSkipListMap<>();
    private boolean started;
    private Runs runs;
    private JobStream jobStream;
    private RoleStream roleStream;

    /** Takes the address from the system property baton.sidecar, or else from BATON_SIDECAR. */
    public Sidecar() {
        this(System.getProperty("baton.sidecar", System.getenv("BATON_SIDECAR")));
    }

    /**
     * @param address HOST:PORT, or "none" to be always active with no sidecar
     * @throws SidecarException if it is neither
     */
    public Sidecar(String address) {
        this.address = Address.parse(address);
        this.role = new Role(this.address);
        this.checkpoints = new Checkpoints(this.address);
        if (isStandalone()) {
            Log.warn("BATON_SIDECAR is none: this process is always active, and keeps checkpoints in memory. Run only one copy");
        }
    }

    /** Says whether the address is "none". */
    public boolean isStandalone() {
        return address == null;
    }

    /** Takes a hold without waiting for the role. See {@link #hold(Duration)}. */
    public Hold hold() {
        return hold(Duration.ZERO);
    }

    /**
     * Takes a hold, which the caller must close. On a thread that has one, the new hold shares it.
     *
     * @param wait how long to wait while the role is moving, up to a minute
     * @throws StandbyException if this member is not active
     * @throws SidecarException if the sidecar cannot be reached or refuses, or a listener fails
     * @throws HoldEndedException if the thread's hold is over, or the new one ended before it could be used
     */
    public Hold hold(Duration wait) {
        if (wait.isNegative() || wait.compareTo(MAX_WAIT) > 0) {
            throw new IllegalArgumentException("a hold can wait from 0 to 60 s, and not " + wait);
        }
        Hold outer = Hold.innermost();
        // A new hold would be refused halfway through work that is draining, or carry old work into a new term.
        if (outer != null && outer.grant.belongsTo(role)) {
            return outer.share();
        }
        return admit(request(wait.toMillis()));
    }

    private Hold request(long waitMillis) {
        role.checkOpen();
        if (isStandalone()) {
            return Grant.standalone(role, checkpoints, STANDALONE_TOKEN);
        }
        String request = waitMillis == 0 ? "GET /hold" : "GET /hold?wait=" + waitMillis + "ms";
        Connection answer = Connection.open(address, request, "", waitMillis + Connection.TIMEOUT);
        if (answer.status == 503) {
            try (answer) {
                Json state = Json.parse(new String(answer.body(), UTF_8));
                String active = state.object("active").text("id");
                throw new StandbyException("this member is not active: its state is " + state.text("state")
                        + (state.text("reason").isEmpty() ? "" : " (" + state.text("reason") + ")")
                        + (active.isEmpty() ? "" : ", and the role is with " + active));
            }
        }
        return Grant.of(role, checkpoints, answer.expect(200, "a hold"));
    }

    private Hold admit(Hold hold) {
        try {
            role.admit(hold);
            return hold.attach();
        } catch (RuntimeException | Error e) {
            hold.close();
            throw e;
        }
    }

    /** Returns a checkpoint as UTF-8 text. See {@link #getCheckpointBytes}. */
    public Optional<String> getCheckpoint(String key) {
        return getCheckpointBytes(key).map(value -> new String(value, UTF_8));
    }

    /** Reads a checkpoint on any member. The value may be a moment old, which one read under a hold never is. */
    public Optional<byte[]> getCheckpointBytes(String key) {
        return checkpoints.get(null, key);
    }

    /** Adds a listener, before {@link #start}. They become active in this order, and standby in the reverse. */
    public synchronized void addListener(RoleListener listener) {
        checkNotStarted("add listeners");
        role.add(Objects.requireNonNull(listener, "listener"));
        Shared.set(this);
    }

    /** Adds a job, before {@link #start}. */
    public synchronized void schedule(Job job) {
        checkNotStarted("schedule jobs");
        if (jobs.putIfAbsent(job.name, job) != null) {
            throw new IllegalArgumentException("two jobs are named " + job.name + ": give each a name of its own");
        }
    }

    private void checkNotStarted(String what) {
        if (started) {
            throw new IllegalStateException("this Sidecar has been started: " + what + " before start()");
        }
    }

    /**
     * Connects, and stays connected until {@link #close}, which keeps the JVM running. It waits up to 10 s for a
     * sidecar that is starting. A second call does nothing.
     *
     * @throws SidecarException if there is no sidecar at the address, or it refuses a job or this caller
     */
    public void start() {
        connect();
        // This is outside the lock, which a listener that exits the JVM would need for close().
        if (isStandalone()) {
            hold().close();
        }
    }

    private synchronized void connect() {
        if (started) {
            return;
        }
        role.open();
        if (!isStandalone()) {
            runs = new Runs(address, role, checkpoints, jobs);
            jobStream = new JobStream(address, jobs.values(), runs);
            jobStream.start(firstConnection());
            if (role.hasListeners()) {
                roleStream = new RoleStream(address, role, () -> request(0));
                roleStream.start(null);
            }
        } else if (!jobs.isEmpty()) {
            Log.warn("schedules need a sidecar: without one, a job runs only on runNow(), unless it is a @BatonScheduled method");
        }
        started = true;
        Shared.set(this);
    }

    /** Returns null if the sidecar is there, but cannot take the jobs yet. */
    private Connection firstConnection() {
        Deadline deadline = new Deadline(START_MILLIS);
        while (true) {
            try {
                return jobStream.connect();
            } catch (SidecarException e) {
                if (e.kind == Kind.BUSY) {
                    return null;
                }
                if (e.kind == Kind.WRONG || deadline.passed()) {
                    throw e;
                }
                Threads.await(50, () -> false);
            }
        }
    }

    /**
     * Runs a job on the calling thread, and throws what it throws. This is for tests, with the address "none".
     *
     * @throws IllegalStateException if there is a sidecar, whose history and overlap rule this would go around
     */
    public void runNow(String name) throws Exception {
        if (!isStandalone()) {
            throw new IllegalStateException("runNow() is for BATON_SIDECAR=none: use \"baton cron trigger " + name + "\"");
        }
        Job job = jobs.get(name);
        if (job == null) {
            throw new IllegalArgumentException("there is no job named " + name + ": the jobs are " + jobs.keySet());
        }
        try (Hold hold = hold()) {
            job.work.run(new Run(name, Instant.now().truncatedTo(ChronoUnit.SECONDS), 1, hold));
        }
    }

    /**
     * Shuts down cleanly. If this is the sidecar's last connection, the member hands over, and the runs under way get
     * its --stop-timeout to finish. Holds that are still valid after that get 10 s more, and are then ended.
     */
    @Override
    public synchronized void close() {
        if (started && !isStandalone()) {
            jobStream.stop();
            runs.close(CLOSE_MILLIS);
            if (roleStream != null) {
                roleStream.stop();
            }
        }
        started = false;
        role.close(CLOSE_MILLIS);
    }
}
