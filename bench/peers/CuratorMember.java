import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * A LeaderLatch member that logs acts while it leads, and resigns at each line on stdin.
 *
 * <p>Arguments: SERVERS PATH ID ACTS CLOCK_OFFSET_NS WARM_UP_ROUNDS
 */
public final class CuratorMember {
    /** The shortest that a server with the stock tickTime grants. */
    private static final int SESSION_MS = 4000;

    private CuratorMember() {}

    public static void main(String[] args) throws Exception {
        String path = args[1];
        String id = args[2];
        long offset = Long.parseLong(args[4]);
        CuratorFramework client =
                CuratorFrameworkFactory.newClient(args[0], SESSION_MS, SESSION_MS, new ExponentialBackoffRetry(100, 3));
        client.start();
        warmUp(client, path + "-warm-" + id, Integer.parseInt(args[5]));

        Semaphore resign = new Semaphore(0);
        new Thread(() -> readOrders(resign)).start();
        try (FileOutputStream acts = new FileOutputStream(args[3], true)) {
            String suffix = " " + id + " " + ProcessHandle.current().pid() + " ";
            while (true) {
                try (LeaderLatch latch = new LeaderLatch(client, path, id)) {
                    latch.start();
                    while (latch.getOurPath() == null) {
                        Thread.sleep(1);
                    }
                    System.err.println("joined");
                    lead(latch, resign, acts, suffix, offset);
                }
                Thread.sleep(20);
            }
        }
    }

    private static void warmUp(CuratorFramework client, String path, int rounds) throws Exception {
        LeaderLatch leader = new LeaderLatch(client, path);
        leader.start();
        leader.await();
        for (int round = 0; round < rounds; round++) {
            LeaderLatch next = new LeaderLatch(client, path);
            next.start();
            while (next.getOurPath() == null) {
                Thread.yield();
            }
            leader.close();
            next.await();
            leader = next;
        }
        leader.close();
    }

    private static void lead(LeaderLatch latch, Semaphore resign, FileOutputStream acts, String suffix, long offset)
            throws IOException, InterruptedException {
        latch.await();
        long token = System.nanoTime();
        for (boolean resigning = false; ; resigning = resign.tryAcquire(10, TimeUnit.MILLISECONDS)) {
            // The time comes before the check, so a freeze between them is no overlap.
            long now = System.nanoTime() + offset;
            if (!latch.hasLeadership()) {
                return;
            }
            acts.write(("+ " + token + suffix + now + "\n").getBytes(StandardCharsets.UTF_8));
            if (resigning) {
                return;
            }
        }
    }

    private static void readOrders(Semaphore resign) {
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(line -> resign.release());
    }
}
