package io.github.batonha;

import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;

/** The group's checkpoints, or those in memory when there is no sidecar. */
final class Checkpoints {
    private static final int MAX_BYTES = 64 << 10;
    /** The sidecar gives the store 8 s. */
    private static final long TIMEOUT = 8_000 + Connection.TIMEOUT;

    private final Address address;
    private final Map<String, byte[]> memory = new ConcurrentHashMap<>();

    Checkpoints(Address address) {
        this.address = address;
    }

    /** The hold may be null. */
    Optional<byte[]> get(Hold hold, String key) {
        Names.check("checkpoint key", key);
        if (address == null) {
            return Optional.ofNullable(memory.get(key)).map(byte[]::clone);
        }
        try (Connection answer = send(hold, "GET", key, Connection.EMPTY)) {
            return answer.status == 404 ? Optional.empty() : Optional.of(answer.expect(200, "to read the checkpoint " + key).body());
        }
    }

    void set(Hold hold, String key, byte[] value) {
        Names.check("checkpoint key", key);
        if (value.length > MAX_BYTES) {
            throw new IllegalArgumentException("the checkpoint " + key + " has " + value.length
                    + " bytes, and the limit is 64 KiB: store the data elsewhere, and only its place here");
        }
        if (address == null) {
            memory.put(key, value.clone());
        } else {
            send(hold, "PUT", key, value).expect(204, "to write the checkpoint " + key).close();
        }
    }

    void delete(Hold hold, String key) {
        Names.check("checkpoint key", key);
        if (address == null) {
            memory.remove(key);
        } else {
            send(hold, "DELETE", key, Connection.EMPTY).expect(204, "to delete the checkpoint " + key).close();
        }
    }

    private Connection send(Hold hold, String method, String key, byte[] body) {
        String request = method + " /checkpoints/" + key;
        if (hold == null) {
            return Connection.open(address, request, "", TIMEOUT);
        }
        Connection answer = Connection.open(address, request, hold.token(), body, TIMEOUT, hold::check);
        if (answer.status == 409) {
            try (answer) {
                hold.grant.end(answer.error());
            }
            hold.check();
        }
        return answer;
    }
}
