package io.github.batonha;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.batonha.SidecarException.Kind;
import java.io.Closeable;
import java.io.IOException;
import java.net.Inet6Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.Arrays;
import java.util.Locale;

/**
 * One request to the sidecar, and its answer. The JDK's HTTP clients cannot read a stream without blocking or a
 * thread, and obey proxy settings. The channel never blocks, so an interrupt does not close it.
 */
final class Connection implements AutoCloseable {
    /** How long the sidecar may take over a request that does not involve the store. */
    static final long TIMEOUT = 5_000;
    static final byte[] EMPTY = {};
    private static final int MAX_BYTES = 1 << 20;

    private final Address address;
    private final Deadline deadline;
    private final Runnable check;
    private SocketChannel channel;
    private Selector selector;
    /** Has the unread bytes from 0 to its position. */
    private ByteBuffer input = ByteBuffer.allocate(1024);
    private boolean ended;
    private int length = -1;

    Moment sent;
    int status;

    private Connection(Address address, long timeout, Runnable check) {
        this.address = address;
        this.deadline = new Deadline(timeout);
        this.check = check;
    }

    static Connection open(Address address, String request, String body, long timeout) {
        return open(address, request, 0, body.getBytes(UTF_8), timeout, () -> {});
    }

    /**
     * Sends a request, such as "GET /hold", and reads the head of the answer.
     *
     * @param token is sent unless it is 0
     * @param check is called during waits, and ends them by throwing
     */
    static Connection open(Address address, String request, long token, byte[] body, long timeout, Runnable check) {
        Connection connection = new Connection(address, timeout, check);
        boolean opened = false;
        try {
            connection.send(request, connection.connect(), token, body);
            connection.readHead();
            opened = true;
            return connection;
        } catch (IOException e) {
            throw connection.unreachable(e.getMessage() == null ? e.toString() : e.getMessage(), e);
        } finally {
            if (!opened) {
                connection.close();
            }
        }
    }

    private InetAddress connect() throws IOException {
        IOException failure = null;
        for (InetAddress host : address.resolve()) {
            try {
                channel = SocketChannel.open();
                channel.configureBlocking(false);
                // Closing with a reset leaves no TIME_WAIT, which would use up the ports of a busy service.
                channel.setOption(StandardSocketOptions.SO_LINGER, 0);
                channel.connect(new InetSocketAddress(host, address.port));
                while (!channel.finishConnect()) {
                    awaitAnswer(SelectionKey.OP_CONNECT);
                }
                return host;
            } catch (IOException e) {
                failure = failure == null ? e : failure;
                close();
            }
        }
        throw failure;
    }

    private void send(String request, InetAddress host, long token, byte[] body) throws IOException {
        // The sidecar takes a host's name for the sign of a proxy.
        String name = host instanceof Inet6Address ? "[" + host.getHostAddress().split("%")[0] + "]" : host.getHostAddress();
        // With HTTP/1.0, streams are not chunked.
        byte[] head = (request + " HTTP/1.0\r\nHost: " + name + ":" + address.port + "\r\nContent-Length: " + body.length
                + (token == 0 ? "" : "\r\nBaton-Token: " + token) + "\r\n\r\n").getBytes(UTF_8);
        ByteBuffer output = ByteBuffer.allocate(head.length + body.length).put(head).put(body).flip();
        sent = new Moment();
        for (channel.write(output); output.hasRemaining(); channel.write(output)) {
            awaitAnswer(SelectionKey.OP_WRITE);
        }
    }

    private void readHead() {
        String first = line();
        if (!first.startsWith("HTTP/1.") || first.length() < 12) {
            throw notASidecar();
        }
        boolean sidecar = false;
        try {
            status = Integer.parseInt(first, 9, 12, 10);
            for (String line = line(); !line.isEmpty(); line = line()) {
                String header = line.toLowerCase(Locale.ROOT).replace(" ", "");
                sidecar |= header.equals("baton-sidecar:1");
                if (header.startsWith("content-length:")) {
                    length = Integer.parseInt(header.substring(header.indexOf(':') + 1));
                }
            }
        } catch (NumberFormatException e) {
            throw notASidecar();
        }
        if (!sidecar) {
            throw notASidecar();
        }
    }

    /** Returns the next line, which must come within the request's timeout. */
    String line() {
        for (String line = poll(); ; line = poll()) {
            if (line != null) {
                return line;
            }
            awaitAnswer(SelectionKey.OP_READ);
        }
    }

    /** Returns the next line, or null if none comes within about that time. */
    String poll(long millis) {
        String line = poll();
        if (line != null) {
            return line;
        }
        await(SelectionKey.OP_READ, millis);
        return poll();
    }

    /** Returns the next line if it has arrived, or else null. It throws at the end of the stream. */
    String poll() {
        int at = 0;
        do {
            for (; at < input.position(); at++) {
                if (input.get(at) == '\n') {
                    String line = new String(input.array(), 0, at, UTF_8).strip();
                    input.flip().position(at + 1).compact();
                    return line;
                }
            }
        } while (fill());
        if (ended) {
            throw unreachable("it closed the connection", null);
        }
        return null;
    }

    byte[] body() {
        while (length < 0 ? !ended : input.position() < length) {
            if (ended) {
                throw unreachable("its answer was cut short", null);
            }
            if (!fill() && !ended) {
                awaitAnswer(SelectionKey.OP_READ);
            }
        }
        return Arrays.copyOf(input.array(), length < 0 ? input.position() : length);
    }

    /** Returns what an error's body says. */
    String error() {
        String body = new String(body(), UTF_8).strip();
        String error = body.startsWith("{") ? Json.parse(body).text("error") : "";
        return error.isEmpty() ? body : error;
    }

    /** Throws the sidecar's refusal, and closes, unless the answer has this status. */
    Connection expect(int wanted, String what) {
        if (status == wanted) {
            return this;
        }
        try {
            Kind kind = status == 409 || status == 429 || status == 503 ? Kind.BUSY : Kind.WRONG;
            throw new SidecarException(kind, "the sidecar at " + address + " refused " + what + " with " + status + ": " + error(), null);
        } finally {
            close();
        }
    }

    private boolean fill() {
        if (!input.hasRemaining()) {
            if (input.capacity() >= MAX_BYTES) {
                throw notASidecar();
            }
            input = ByteBuffer.allocate(input.capacity() * 4).put(input.flip());
        }
        try {
            int count = channel.read(input);
            ended = count < 0;
            return count > 0;
        } catch (IOException e) {
            throw unreachable(e.getMessage(), e);
        }
    }

    private void awaitAnswer(int operation) {
        check.run();
        // It looks once more after the deadline, because this process may be the one that was frozen.
        boolean late = deadline.passed();
        if (!await(operation, late ? 1 : 100) && late) {
            throw unreachable("it did not answer within " + deadline.millis + " ms", null);
        }
    }

    private boolean await(int operation, long millis) {
        boolean interrupted = Thread.interrupted();
        try {
            if (selector == null) {
                selector = Selector.open();
            }
            channel.register(selector, operation);
            selector.selectedKeys().clear();
            return selector.select(millis) > 0;
        } catch (IOException e) {
            throw unreachable(e.getMessage(), e);
        } finally {
            if (interrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }

    SidecarException unreachable(String why, Throwable cause) {
        return new SidecarException(Kind.DOWN, "cannot reach the sidecar at " + address + ": " + why
                + ". Check that it runs, and that BATON_SIDECAR is its --sidecar address", cause);
    }

    private SidecarException notASidecar() {
        return new SidecarException("what answers at " + address + " is not a sidecar's API: set BATON_SIDECAR to the "
                + "address of --sidecar, which is not that of --http");
    }

    /** Frees what only a wait needs. */
    void stopWaiting() {
        closeQuietly(selector);
        selector = null;
    }

    @Override
    public void close() {
        // A channel that is still registered would stay open.
        stopWaiting();
        closeQuietly(channel);
    }

    private static void closeQuietly(Closeable resource) {
        try {
            if (resource != null) {
                resource.close();
            }
        } catch (IOException e) {
            // The descriptor is gone all the same.
        }
    }
}
