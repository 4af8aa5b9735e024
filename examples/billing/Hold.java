import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** An open GET /hold: while it lasts, the sidecar does not hand the role on. */
final class Hold implements AutoCloseable {
    private static final Pattern VALID = Pattern.compile("\"valid_ms\":(\\d+)");

    private final Socket socket;
    private final BufferedReader lines;
    private volatile long validUntil = System.nanoTime();

    private Hold(Socket socket) throws IOException {
        this.socket = socket;
        lines = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
    }

    /** Returns null unless this host is active. During a switch it waits to find out. */
    static Hold take(int sidecarPort, int waitSeconds) {
        Hold hold = null;
        try {
            hold = new Hold(new Socket(InetAddress.getLoopbackAddress(), sidecarPort));
            hold.socket.setSoTimeout(1000 * (waitSeconds + 1));
            String request = "GET /hold?wait=" + waitSeconds + "s HTTP/1.0\r\n\r\n";
            hold.socket.getOutputStream().write(request.getBytes(StandardCharsets.UTF_8));
            if (String.valueOf(hold.lines.readLine()).contains(" 200 ") && hold.readNews()) {
                return hold;
            }
        } catch (IOException e) {
            // With no sidecar, the service is a standby.
        }
        if (hold != null) {
            hold.close();
        }
        return null;
    }

    /** Keeps valid() up to date, for a job that may take longer than a lease. */
    void follow() {
        new Thread(() -> {
            try {
                socket.setSoTimeout(0);
                while (readNews()) {
                    // Each line moves the deadline.
                }
            } catch (IOException e) {
                // The job is over, or the sidecar has died.
            }
            validUntil = System.nanoTime();
        }).start();
    }

    /** Goes by the clock, so it also turns false if the sidecar freezes. */
    boolean valid() {
        return System.nanoTime() - validUntil < 0;
    }

    private boolean readNews() throws IOException {
        for (String line; (line = lines.readLine()) != null; ) {
            Matcher valid = VALID.matcher(line);
            if (valid.find()) {
                validUntil = System.nanoTime() + 1_000_000 * Long.parseLong(valid.group(1));
                return valid();
            }
        }
        return false;
    }

    @Override
    public void close() {
        try {
            socket.close();
        } catch (IOException e) {
            // It is closed all the same.
        }
    }
}
