import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Semaphore;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.ZooKeeper;

/**
 * For each line on stdin, "read|write PATH COUNT IN_FLIGHT", makes that many calls with ZooKeeper's
 * own client, and prints the nanoseconds that they took. peers/calls does the same in Go.
 *
 * <p>Argument: SERVER
 */
public final class JavaCalls {
    private static final int SESSION_MS = 10_000;
    private static final byte[] DATA = new byte[100];

    private JavaCalls() {
    }

    public static void main(String[] args) throws Exception {
        ZooKeeper client = new ZooKeeper(args[0], SESSION_MS, event -> { });
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = orders.readLine(); line != null; line = orders.readLine()) {
            String[] words = line.split(" ");
            boolean read = words[0].equals("read");
            int count = Integer.parseInt(words[2]);
            int inFlight = Integer.parseInt(words[3]);
            long began = System.nanoTime();
            if (inFlight == 1) {
                inTurn(client, read, words[1], count);
            } else {
                pipelined(client, read, words[1], count, inFlight);
            }
            System.out.println(System.nanoTime() - began);
        }
    }

    private static void inTurn(ZooKeeper client, boolean read, String path, int count) throws KeeperException, InterruptedException {
        for (int i = 0; i < count; i++) {
            if (read) {
                client.getData(path, false, null);
            } else {
                client.setData(path, DATA, -1);
            }
        }
    }

    /** Uses the asynchronous calls, which are faster than a thread for each. */
    private static void pipelined(ZooKeeper client, boolean read, String path, int count, int inFlight) throws InterruptedException {
        Semaphore slots = new Semaphore(inFlight);
        for (int i = 0; i < count; i++) {
            slots.acquire();
            if (read) {
                client.getData(path, false, (code, name, context, data, stat) -> done(slots, code), null);
            } else {
                client.setData(path, DATA, -1, (code, name, context, stat) -> done(slots, code), null);
            }
        }
        slots.acquire(inFlight);
    }

    private static void done(Semaphore slots, int code) {
        if (code != 0) {
            System.err.println(KeeperException.Code.get(code));
            System.exit(1);
        }
        slots.release();
    }
}
