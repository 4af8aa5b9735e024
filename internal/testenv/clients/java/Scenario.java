import io.github.batonha.Hold;
import io.github.batonha.HoldEndedException;
import io.github.batonha.RoleListener;
import io.github.batonha.Run;
import io.github.batonha.Sidecar;
import io.github.batonha.SidecarException;
import io.github.batonha.StandbyException;
import io.github.batonha.spring.BatonScheduled;
import io.github.batonha.spring.BatonSpring;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.core.NestedRuntimeException;

/** The service that the scenarios of every client drive: "serve LOG ID JOB_MILLIS", "hold" or "bench N". */
public final class Scenario {
    private Scenario() {}

    public static void main(String[] args) throws IOException {
        try {
            switch (args[0]) {
                case "serve":
                    Service.serve(args[1], args[2], Integer.parseInt(args[3]));
                    break;
                case "hold":
                    hold();
                    break;
                case "bench":
                    bench(Integer.parseInt(args[1]));
                    break;
                default:
                    throw new IllegalArgumentException("no such command: " + args[0]);
            }
        } catch (StandbyException e) {
            System.out.println("standby");
            System.exit(3);
        } catch (SidecarException | HoldEndedException e) {
            System.err.println(e.getMessage());
            System.exit(4);
        }
    }

    private static void hold() {
        try (Sidecar sidecar = new Sidecar(); Hold hold = sidecar.hold()) {
            System.out.println("active " + hold.token());
        }
    }

    private static void bench(int count) {
        long[] nanos = new long[count];
        try (Sidecar sidecar = new Sidecar()) {
            // The second round overwrites the first, which warms up.
            for (int i = 0; i < 2 * count; i++) {
                long before = System.nanoTime();
                try (Hold hold = sidecar.hold()) {
                    hold.check();
                }
                nanos[i % count] = System.nanoTime() - before;
            }
        }
        Arrays.sort(nanos);
        System.out.println(nanos[count / 2] / 1000);
    }

    /** A Spring bean with one job and a listener. */
    static final class Service implements RoleListener {
        private final FileOutputStream log;
        private final String id;
        private final int steps;
        private long token;

        Service(String path, String id, int jobMillis) throws IOException {
            this.log = new FileOutputStream(path, true);
            this.id = id;
            this.steps = jobMillis / 10;
        }

        static void serve(String path, String id, int jobMillis) throws IOException {
            GenericApplicationContext context = new GenericApplicationContext();
            BatonSpring.register(context);
            context.getBeanFactory().registerSingleton("service", new Service(path, id, jobMillis));
            context.registerShutdownHook();
            try {
                context.refresh();
            } catch (NestedRuntimeException e) {
                System.err.println(e.getMessage());
                System.exit(4);
            }
            System.out.println("ready");
        }

        @Override
        public void onActive(Hold hold) {
            token = hold.token();
            write("active", token, 0);
        }

        @Override
        public void onStandby() {
            write("standby", token, 0);
        }

        @BatonScheduled(name = "tick", cron = "* * * * * ?")
        public void tick(Run run) throws InterruptedException {
            Hold hold = run.hold();
            long scheduled = run.scheduled().getEpochSecond();
            write("start", hold.token(), scheduled);
            try {
                for (int step = 0; step < steps; step++) {
                    long before = System.nanoTime();
                    hold.check();
                    write("act", hold.token(), scheduled, before, System.nanoTime());
                    Thread.sleep(10);
                }
                hold.setCheckpoint("last", Long.toString(scheduled));
            } catch (HoldEndedException | InterruptedException e) {
                write("lost", hold.token(), scheduled);
                throw e;
            }
            write("finish", hold.token(), scheduled);
        }

        private void write(String event, long term, long scheduled) {
            long now = System.nanoTime();
            write(event, term, scheduled, now, now);
        }

        private void write(String event, long term, long scheduled, long before, long after) {
            String line = id + " " + event + " " + term + " " + scheduled + " " + before + " " + after + "\n";
            try {
                log.write(line.getBytes(StandardCharsets.UTF_8));
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    }
}
