import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.DistributedBarrier;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderSelector;
import org.apache.curator.framework.recipes.leader.LeaderSelectorListenerAdapter;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.ExponentialBackoffRetry;
import org.apache.curator.retry.RetryNTimes;

/**
 * The Java side of a shared recipe. A holder logs acts, and goes to the back of the line at each
 * line on stdin.
 *
 * <p>Arguments: SERVERS PATH, and then one of: latch|selector|mutex ID ACTS CLOCK_OFFSET_NS;
 * counter TIMES; barrier.
 */
public final class CuratorPeer {
    private static final int SESSION_MS = 4000;
    private static final Semaphore ORDERS = new Semaphore(0);

    private final CuratorFramework client;
    private final String path;
    private final String[] args;

    private CuratorPeer(String[] args) {
        this.args = args;
        path = args[1];
        client = CuratorFrameworkFactory.newClient(args[0], SESSION_MS, SESSION_MS, new ExponentialBackoffRetry(100, 3));
        client.start();
    }

    public static void main(String[] args) throws Exception {
        new Thread(() -> new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
                .lines().forEach(line -> ORDERS.release())).start();
        CuratorPeer peer = new CuratorPeer(args);
        switch (args[2]) {
            case "latch" -> peer.latch();
            case "selector" -> peer.selector();
            case "mutex" -> peer.mutex();
            case "counter" -> peer.counter();
            case "barrier" -> peer.barrier();
            default -> throw new IllegalArgumentException(args[2]);
        }
    }

    private void latch() throws Exception {
        while (true) {
            try (LeaderLatch latch = new LeaderLatch(client, path, args[3])) {
                latch.start();
                latch.await();
                System.out.println(latch.getParticipants().stream().map(p -> p.getId()).toList());
                act(czxid(latch.getOurPath()), latch::hasLeadership);
            }
        }
    }

    @SuppressWarnings("resource") // It lasts as long as the process.
    private void selector() throws InterruptedException {
        LeaderSelector selector = new LeaderSelector(client, path, new LeaderSelectorListenerAdapter() {
            @Override
            public void takeLeadership(CuratorFramework unused) throws Exception {
                act(czxid(firstInLine()), () -> true);
            }
        });
        selector.setId(args[3]);
        selector.autoRequeue();
        selector.start();
        Thread.currentThread().join();
    }

    private void mutex() throws Exception {
        InterProcessMutex mutex = new InterProcessMutex(client, path);
        while (true) {
            mutex.acquire();
            act(czxid(firstInLine()), () -> true);
            mutex.release();
        }
    }

    private void counter() throws Exception {
        DistributedAtomicLong counter = new DistributedAtomicLong(client, path, new RetryNTimes(100, 1));
        for (int done = 0; done < Integer.parseInt(args[3]); ) {
            done += counter.increment().succeeded() ? 1 : 0;
        }
        System.out.println("raised");
        ORDERS.acquire();
        System.out.println("value " + counter.get().postValue());
    }

    private void barrier() throws Exception {
        DistributedBarrier barrier = new DistributedBarrier(client, path);
        System.out.println("passed at once: " + barrier.waitOnBarrier(200, TimeUnit.MILLISECONDS));
        barrier.waitOnBarrier();
        barrier.setBarrier();
        System.out.println("passed, and put it up again");
        ORDERS.acquire();
        barrier.removeBarrier();
    }

    private String firstInLine() throws Exception {
        return new InterProcessMutex(client, path).getParticipantNodes().iterator().next();
    }

    private long czxid(String node) throws Exception {
        return client.checkExists().forPath(node).getCzxid();
    }

    private void act(long token, BooleanSupplier holds) throws IOException, InterruptedException {
        String prefix = "+ " + token + " " + args[3] + " " + ProcessHandle.current().pid() + " ";
        try (FileOutputStream acts = new FileOutputStream(args[4], true)) {
            do {
                long now = System.nanoTime() + Long.parseLong(args[5]);
                if (!holds.getAsBoolean()) {
                    return;
                }
                acts.write((prefix + now + "\n").getBytes(StandardCharsets.UTF_8));
            } while (!ORDERS.tryAcquire(5, TimeUnit.MILLISECONDS));
        }
    }
}
