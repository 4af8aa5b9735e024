import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** A service that runs on every host, and works only under a hold from its sidecar. */
public final class Billing {
    private static final int SIDECAR_PORT = Integer.getInteger("sidecar", 8008);
    private static final long SEND_MILLIS = Long.getLong("sendMillis", 500);
    private static final int SWITCH_SECONDS = 30;
    private static final int MAX_CUSTOMER = 1024;

    private static Connection database;
    private static boolean tidied;

    private Billing() {}

    public static void main(String[] args) throws IOException, SQLException {
        // A standby connects now, so that a takeover does not wait for the driver to load.
        query("SELECT count(*) FROM invoices");
        InetSocketAddress address = new InetSocketAddress(System.getProperty("host", "127.0.0.1"), Integer.getInteger("port", 8080));
        HttpServer server = HttpServer.create(address, 128);
        server.createContext("/health", exchange -> answer(exchange, 200, "up"));
        server.createContext("/invoices", Billing::invoices);
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
        Executors.newSingleThreadScheduledExecutor().scheduleWithFixedDelay(Billing::sendOne, 0, 100, TimeUnit.MILLISECONDS);
    }

    /** POST adds an invoice for the customer in the body. GET counts the invoices. */
    private static void invoices(HttpExchange exchange) throws IOException {
        String customer = new String(exchange.getRequestBody().readNBytes(MAX_CUSTOMER + 1), StandardCharsets.UTF_8);
        try (Hold hold = Hold.take(SIDECAR_PORT, SWITCH_SECONDS)) {
            if (hold == null) {
                // The load balancer tries the next host, so a 503 must mean that nothing was done.
                answer(exchange, 503, "standby");
            } else if (customer.length() > MAX_CUSTOMER) {
                answer(exchange, 413, "the customer's name is too long");
            } else if (exchange.getRequestMethod().equals("POST")) {
                answer(exchange, 201, query("INSERT INTO invoices (customer) VALUES (?) RETURNING id", customer));
            } else {
                answer(exchange, 200, query("SELECT count(*) FROM invoices"));
            }
        } catch (SQLException e) {
            System.err.println("invoices: " + e.getMessage());
            answer(exchange, 500, "the database failed");
        }
    }

    /** The periodic job. A handover waits for it; after a crash, the on-active hook resets its row. */
    private static void sendOne() {
        try (Hold hold = Hold.take(SIDECAR_PORT, 0)) {
            if (hold == null) {
                return;
            }
            if (!tidied) {
                // A service that restarts quickly keeps the role, so no hook resets its row.
                query("UPDATE invoices SET state = 'new' WHERE state = 'sending' RETURNING id");
                tidied = true;
            }
            String id = query("UPDATE invoices SET state = 'sending', tries = tries + 1"
                    + " WHERE id = (SELECT min(id) FROM invoices WHERE state = 'new') RETURNING id");
            if (id == null) {
                return;
            }
            hold.follow();
            // Stands for slow work in small steps.
            for (long done = 0; done < SEND_MILLIS && hold.valid(); done += 10) {
                Thread.sleep(10);
            }
            if (hold.valid()) {
                query("UPDATE invoices SET state = 'sent' WHERE id = ?::bigint RETURNING id", id);
            }
        } catch (SQLException | InterruptedException e) {
            System.err.println("sending: " + e.getMessage());
        }
    }

    /** Returns the first column of the first row, or null. */
    private static synchronized String query(String sql, String... values) throws SQLException {
        if (database == null || database.isClosed()) {
            database = DriverManager.getConnection(System.getenv("DATABASE_URL"));
        }
        try (PreparedStatement statement = database.prepareStatement(sql)) {
            for (int i = 0; i < values.length; i++) {
                statement.setString(i + 1, values[i]);
            }
            ResultSet rows = statement.executeQuery();
            return rows.next() ? rows.getString(1) : null;
        }
    }

    private static void answer(HttpExchange exchange, int status, String text) throws IOException {
        byte[] body = (text + "\n").getBytes(StandardCharsets.UTF_8);
        exchange.sendResponseHeaders(status, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }
}
