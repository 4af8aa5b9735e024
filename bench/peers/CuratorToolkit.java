import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.cache.CuratorCacheListener;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * Takes one measure for each line on stdin, "mutex|latch|cache PATH COUNT", and prints it in
 * nanoseconds. peers/toolkit does the same in Go.
 *
 * <p>Argument: SERVERS
 */
public final class CuratorToolkit {
    private static final int CLIENTS = 4;
    private static final int SESSION_MS = 10_000;

    private final List<CuratorFramework> clients = new ArrayList<>();
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private CuratorCache loaded;

    private CuratorToolkit(String servers) {
        for (int i = 0; i < CLIENTS; i++) {
            clients.add(CuratorFrameworkFactory.newClient(servers, SESSION_MS, SESSION_MS, new ExponentialBackoffRetry(100, 3)));
            clients.get(i).start();
        }
    }

    public static void main(String[] args) throws Exception {
        CuratorToolkit peer = new CuratorToolkit(args[0]);
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = orders.readLine(); line != null; line = orders.readLine()) {
            String[] words = line.split(" ");
            int count = Integer.parseInt(words[2]);
            System.out.println(switch (words[0]) {
                case "mutex" -> peer.mutex(words[1], count);
                case "latch" -> peer.latch(words[1], count);
                default -> peer.cache(words[1], count);
            });
        }
    }

    /** Returns the mean time of a hand-off among all clients. */
    private long mutex(String path, int count) throws Exception {
        List<Callable<Void>> users = new ArrayList<>();
        for (CuratorFramework client : clients) {
            users.add(() -> {
                InterProcessMutex mutex = new InterProcessMutex(client, path);
                for (int i = 0; i < count / CLIENTS; i++) {
                    mutex.acquire();
                    mutex.release();
                }
                return null;
            });
        }
        long began = System.nanoTime();
        for (Future<Void> user : threads.invokeAll(users)) {
            user.get();
        }
        return (System.nanoTime() - began) / count;
    }

    /** Returns the median time from a leader's close until the waiting one leads. */
    private long latch(String path, int count) throws Exception {
        long[] times = new long[count];
        LeaderLatch leader = new LeaderLatch(clients.get(1), path);
        leader.start();
        leader.await();
        for (int i = 0; i < count; i++) {
            LeaderLatch next = new LeaderLatch(clients.get(i % 2), path);
            next.start();
            Future<Long> led = threads.submit(() -> {
                next.await();
                return System.nanoTime();
            });
            Thread.sleep(10);
            long began = System.nanoTime();
            leader.close();
            times[i] = led.get() - began;
            leader = next;
        }
        leader.close();
        Arrays.sort(times);
        return times[count / 2];
    }

    /** Returns the time to load a cache, which stays until the next is loaded. */
    private long cache(String path, int count) throws InterruptedException {
        if (loaded != null) {
            loaded.close();
        }
        CountDownLatch ready = new CountDownLatch(1);
        long began = System.nanoTime();
        loaded = CuratorCache.build(clients.get(0), path);
        loaded.listenable().addListener(CuratorCacheListener.builder().forInitialized(ready::countDown).build());
        loaded.start();
        ready.await();
        long took = System.nanoTime() - began;
        if (loaded.size() != count + 1) {
            throw new IllegalStateException("the cache has " + loaded.size() + " nodes");
        }
        return took;
    }
}
