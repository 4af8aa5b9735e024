import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.stream.Collectors;
import org.apache.zookeeper.AddWatchMode;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.Op;
import org.apache.zookeeper.OpResult;
import org.apache.zookeeper.Watcher;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.data.ACL;
import org.apache.zookeeper.data.Id;
import org.apache.zookeeper.data.Stat;

/**
 * Drives ZooKeeper's own client for the differential test, which describes the commands.
 * It answers each line with the result, a tab, and the events since the last answer.
 */
public final class PlainClient {
    private final Semaphore connected = new Semaphore(0);
    private final Map<String, Watcher> watchers = new HashMap<>();
    /** Only the client's event thread touches this. */
    private final List<String> events = new ArrayList<>();
    private ZooKeeper client;

    private PlainClient() { }

    public static void main(String[] args) throws Exception {
        var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        PlainClient self = null;
        for (String line = commands.readLine(); line != null; line = commands.readLine()) {
            if (line.startsWith("open")) {
                self = new PlainClient();
            }
            String result;
            try {
                result = self.run(line);
            } catch (KeeperException e) {
                result = "error " + e.code().intValue() + " at " + failedStep(e.getResults());
            }
            answers.println(result + "\t" + self.takeEvents());
        }
    }

    private String run(String line) throws Exception {
        String[] word = line.split(" ");
        Stat stat = new Stat();
        switch (word[0]) {
            case "open":
                client = new ZooKeeper(word[1], 40_000, event -> {
                    if (event.getState() == Watcher.Event.KeeperState.SyncConnected) {
                        connected.release();
                    }
                });
                connected.acquire();
                return Long.toString(client.getSessionId());
            case "reconnect":
                connected.acquire();
                return "";
            case "close":
                client.close();
                return "";
            case "other":
                return "";
            case "create":
                String path = client.create(word[1], data(word[2]), acl(word[3]), mode(word[4]), stat, Long.parseLong(word[5]));
                return name(path) + show(stat);
            case "set":
                return show(client.setData(word[1], data(word[2]), Integer.parseInt(word[3])));
            case "delete":
                client.delete(word[1], Integer.parseInt(word[2]));
                return "";
            case "multi":
                List<Op> steps = new ArrayList<>();
                for (String step : line.substring("multi ".length()).split(" ; ")) {
                    steps.add(write(step.split(" ")));
                }
                return show(client.multi(steps));
            case "get":
                return show(client.getData(word[1], watcher(word[2]), stat)) + show(stat);
            case "exists":
                return show(client.exists(word[1], watcher(word[2])));
            case "children":
                return sorted(client.getChildren(word[1], watcher(word[2])));
            case "getall":
                return show(client.multi(Arrays.stream(word).skip(1).map(Op::getData).toList()));
            case "listall":
                return show(client.multi(Arrays.stream(word).skip(1).map(Op::getChildren).toList()));
            case "getacl":
                return client.getACL(word[1], stat).stream()
                    .map(entry -> entry.getPerms() + "/" + entry.getId().getScheme() + "/" + entry.getId().getId())
                    .collect(Collectors.joining(",")) + " " + stat.getAversion();
            case "setacl":
                client.setACL(word[1], acl(word[2]), Integer.parseInt(word[3]));
                return "";
            case "persistent":
                client.addWatch(word[1], watcher(word[2]), AddWatchMode.PERSISTENT);
                return "";
            case "recursive":
                client.addWatch(word[1], watcher(word[2]), AddWatchMode.PERSISTENT_RECURSIVE);
                return "";
            case "unwatch":
                client.removeWatches(word[1], watcher(word[2]), Watcher.WatcherType.Any, true);
                return "";
            default:
                throw new IllegalArgumentException(line);
        }
    }

    private static Op write(String[] word) throws KeeperException {
        return switch (word[0]) {
            case "create" -> Op.create(word[1], data(word[2]), acl(word[3]), mode(word[4]), Long.parseLong(word[5]));
            case "set" -> Op.setData(word[1], data(word[2]), Integer.parseInt(word[3]));
            case "delete" -> Op.delete(word[1], Integer.parseInt(word[2]));
            default -> Op.check(word[1], Integer.parseInt(word[2]));
        };
    }

    private Watcher watcher(String id) {
        return id.equals("-") ? null : watchers.computeIfAbsent(id, unused -> event -> {
            if (event.getType().name().startsWith("Node")) {
                events.add(event.getType() + " " + event.getPath() + " " + id);
            }
        });
    }

    /** The event thread gets to the reply after all the events that came before it. */
    private String takeEvents() throws Exception {
        var taken = new CompletableFuture<String>();
        if (!client.getState().isAlive()) {
            return "";
        }
        client.sync("/", (code, path, context) -> {
            taken.complete(String.join(",", events));
            events.clear();
        }, null);
        return taken.get();
    }

    private static int failedStep(List<OpResult> results) {
        int step = 0;
        while (results != null && ((OpResult.ErrorResult) results.get(step)).getErr() == 0) {
            step++;
        }
        return step;
    }

    private static byte[] data(String word) {
        return word.equals("null") ? null : HexFormat.of().parseHex(word.substring(1));
    }

    private static CreateMode mode(String word) throws KeeperException {
        return CreateMode.fromFlag(Integer.parseInt(word));
    }

    private static List<ACL> acl(String word) {
        List<ACL> acl = new ArrayList<>();
        for (String entry : word.split(",")) {
            String[] part = entry.split("/");
            acl.add(new ACL(Integer.parseInt(part[0]), new Id(part[1], part[2])));
        }
        return acl;
    }

    private static String name(String path) {
        return path.substring(path.lastIndexOf('/') + 1);
    }

    private static String sorted(List<String> names) {
        return names.stream().sorted().collect(Collectors.joining(" "));
    }

    private static String show(byte[] data) {
        return data == null ? "null" : "x" + HexFormat.of().formatHex(data);
    }

    private static String show(Stat s) {
        return s == null ? "" : String.format("{%d %d %d %d %d %d %d %d %d %d}", s.getCzxid(), s.getMzxid(), s.getCtime(), s.getMtime(),
            s.getEphemeralOwner(), s.getVersion(), s.getCversion(), s.getAversion(), s.getDataLength(), s.getNumChildren());
    }

    private static String show(List<OpResult> results) {
        return results.stream().map(PlainClient::show).collect(Collectors.joining(";"));
    }

    private static String show(OpResult result) {
        if (result instanceof OpResult.CreateResult created) {
            return name(created.getPath()) + show(created.getStat());
        } else if (result instanceof OpResult.SetDataResult set) {
            return show(set.getStat());
        } else if (result instanceof OpResult.GetDataResult read) {
            return show(read.getData()) + show(read.getStat());
        } else if (result instanceof OpResult.GetChildrenResult list) {
            return sorted(list.getChildren());
        } else if (result instanceof OpResult.ErrorResult error) {
            return "error " + error.getErr() + " at 0";
        }
        return "";
    }
}
