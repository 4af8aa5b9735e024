import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * The Java side of a read-write lock or a semaphore.
 *
 * <p>Arguments: SERVERS PATH MAX_LEASES CLOCK_OFFSET_NS. Lines on stdin, where KIND is read, write
 * or lease: take ID KIND; release ID; try ID KIND; churn ID KIND.
 */
public final class CuratorLocks {
    // Curator's holders do not notice a lost session, so none may be lost.
    private static final int SESSION_MS = 120_000;

    private final CuratorFramework client;
    private final String path;
    private final int maxLeases;
    private final long clockOffset;

    private CuratorLocks(String[] args) {
        path = args[1];
        maxLeases = Integer.parseInt(args[2]);
        clockOffset = Long.parseLong(args[3]);
        client = CuratorFrameworkFactory.newClient(args[0], SESSION_MS, SESSION_MS, new ExponentialBackoffRetry(100, 3));
        client.start();
    }

    public static void main(String[] args) throws Exception {
        CuratorLocks peer = new CuratorLocks(args);
        Map<String, CountDownLatch> releases = new HashMap<>();
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = orders.readLine(); line != null; line = orders.readLine()) {
            String[] words = line.split(" ");
            CountDownLatch release = releases.computeIfAbsent(words[1], id -> new CountDownLatch(1));
            switch (words[0]) {
                case "take" -> start(() -> peer.take(words[1], words[2], release));
                case "try" -> start(() -> peer.attempt(words[1], words[2]));
                case "churn" -> start(() -> peer.churn(words[1], words[2], release));
                case "release" -> release.countDown();
                default -> throw new IllegalArgumentException(line);
            }
        }
    }

    /** Runs a job on a thread of its own, to which Curator ties a lock, and prints its result. */
    private static void start(Callable<String> job) {
        new Thread(() -> {
            try {
                System.out.println(job.call());
            } catch (Exception e) {
                e.printStackTrace();
            }
        }).start();
    }

    /** Returns null if the time is up. */
    private AutoCloseable acquire(String kind, long millis) throws Exception {
        if (kind.equals("lease")) {
            return new InterProcessSemaphoreV2(client, path, maxLeases).acquire(millis, TimeUnit.MILLISECONDS);
        }
        InterProcessReadWriteLock both = new InterProcessReadWriteLock(client, path);
        InterProcessMutex lock = kind.equals("read") ? both.readLock() : both.writeLock();
        return lock.acquire(millis, TimeUnit.MILLISECONDS) ? lock::release : null;
    }

    private String take(String id, String kind, CountDownLatch release) throws Exception {
        AutoCloseable held = acquire(kind, SESSION_MS);
        System.out.println(id + (held == null ? " gave up" : " holds"));
        release.await();
        held.close();
        return id + " released";
    }

    private String attempt(String id, String kind) throws Exception {
        AutoCloseable held = acquire(kind, 500);
        if (held == null) {
            return id + " gave up";
        }
        held.close();
        return id + " got it";
    }

    private String churn(String id, String kind, CountDownLatch release) throws Exception {
        while (release.getCount() > 0) {
            AutoCloseable held = acquire(kind, SESSION_MS);
            long from = System.nanoTime() + clockOffset;
            Thread.sleep(2);
            System.out.println("held " + kind + " " + from + " " + (System.nanoTime() + clockOffset));
            held.close();
        }
        return id + " released";
    }
}
