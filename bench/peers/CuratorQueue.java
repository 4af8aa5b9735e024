import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.queue.DistributedQueue;
import org.apache.curator.framework.recipes.queue.QueueBuilder;
import org.apache.curator.framework.recipes.queue.QueueConsumer;
import org.apache.curator.framework.recipes.queue.QueueSerializer;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * For each line on stdin, "PATH COUNT CLIENTS THREADS", fills a DistributedQueue with a lock path,
 * and prints the nanoseconds that its consumers take to empty it.
 *
 * <p>Argument: SERVERS
 */
public final class CuratorQueue {
    private static final QueueSerializer<byte[]> BYTES = new QueueSerializer<>() {
        @Override
        public byte[] serialize(byte[] item) {
            return item;
        }

        @Override
        public byte[] deserialize(byte[] bytes) {
            return bytes;
        }
    };

    private CuratorQueue() {}

    public static void main(String[] args) throws Exception {
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = orders.readLine(); line != null; line = orders.readLine()) {
            String[] words = line.split(" ");
            List<CuratorFramework> clients = new ArrayList<>();
            for (int i = 0; i < Integer.parseInt(words[2]); i++) {
                clients.add(CuratorFrameworkFactory.newClient(args[0], new ExponentialBackoffRetry(100, 3)));
                clients.get(i).start();
            }
            long took = drain(clients, words[0], Integer.parseInt(words[1]), Integer.parseInt(words[3]));
            clients.forEach(CuratorFramework::close);
            System.out.println(took);
        }
    }

    private static long drain(List<CuratorFramework> clients, String path, int count, int threads) throws Exception {
        try (DistributedQueue<byte[]> producer = QueueBuilder.builder(clients.get(0), null, BYTES, path + "/items").buildQueue()) {
            producer.start();
            for (int i = 0; i < count; i++) {
                producer.put(Integer.toString(i).getBytes(StandardCharsets.UTF_8));
            }
            producer.flushPuts(5, java.util.concurrent.TimeUnit.MINUTES);
        }
        CountDownLatch left = new CountDownLatch(count);
        QueueConsumer<byte[]> consumer = new QueueConsumer<>() {
            @Override
            public void consumeMessage(byte[] item) {
                left.countDown();
            }

            @Override
            public void stateChanged(CuratorFramework client, ConnectionState state) {}
        };
        List<DistributedQueue<byte[]>> queues = new ArrayList<>();
        List<ExecutorService> pools = new ArrayList<>();
        long began = System.nanoTime();
        for (CuratorFramework client : clients) {
            pools.add(Executors.newFixedThreadPool(threads));
            queues.add(QueueBuilder.builder(client, consumer, BYTES, path + "/items")
                    .lockPath(path + "/locks").executor(pools.get(pools.size() - 1)).buildQueue());
            queues.get(queues.size() - 1).start();
        }
        left.await();
        long took = System.nanoTime() - began;
        for (DistributedQueue<byte[]> queue : queues) {
            queue.close();
        }
        pools.forEach(ExecutorService::shutdownNow);
        return took;
    }
}
