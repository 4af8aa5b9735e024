import io.github.batonha.Hold;
import io.github.batonha.RoleListener;
import io.github.batonha.Sidecar;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** What the filter must do in any container. A subclass starts one, whose servlet calls {@link #serve}. */
class FilterCases extends Cases {
    private static final AtomicInteger SERVED = new AtomicInteger();
    private static final Semaphore ENTERED = new Semaphore(0);
    private static final Semaphore PROCEED = new Semaphore(0);
    private static int port;

    /** A request, in the terms that the two servlet APIs share. */
    interface Exchange {
        String path();

        boolean isRedispatch();

        Hold hold();

        void write(String text) throws Exception;

        void startAsync(long timeoutMillis);

        void dispatch();

        void complete();
    }

    interface Container {
        /** Starts with a filter that leaves out /health and /static/*. With no Sidecar, the container makes it. */
        AutoCloseable start(int port, Sidecar sidecar) throws Exception;
    }

    static void serve(Exchange request) throws Exception {
        SERVED.incrementAndGet();
        switch (request.path() + (request.isRedispatch() ? " again" : "")) {
            case "/token":
            case "/dispatch again":
                request.write("token " + Hold.current().token());
                break;
            case "/throw":
                throw new IllegalStateException("a fault of the service");
            case "/block":
                ENTERED.release();
                PROCEED.acquire();
                break;
            case "/dispatch":
            case "/async":
                request.startAsync(0);
                request.dispatch();
                break;
            case "/async again":
                request.startAsync(0);
                Hold hold = request.hold();
                elsewhere(() -> {
                    ENTERED.release();
                    PROCEED.acquire();
                    request.write("valid " + hold.isValid() + ", draining " + hold.isDraining());
                    request.complete();
                    return null;
                });
                break;
            case "/complete":
                request.startAsync(0);
                request.complete();
                break;
            case "/timeout":
                request.startAsync(50);
                break;
            default:
                request.write("held " + (request.hold() != null));
        }
    }

    private static String get(String path) throws Exception {
        HttpURLConnection http = (HttpURLConnection) URI.create("http://127.0.0.1:" + port + path).toURL().openConnection(Proxy.NO_PROXY);
        http.setReadTimeout(40_000);
        int status = http.getResponseCode();
        if (status != 200) {
            http.disconnect();
            return Integer.toString(status);
        }
        try (InputStream body = http.getInputStream()) {
            return new String(body.readAllBytes(), StandardCharsets.UTF_8);
        }
    }

    private static void refused(String... paths) throws Exception {
        int served = SERVED.get();
        for (String path : paths) {
            equal(path + " " + get(path), path + " 503");
        }
        equal(SERVED.get(), served);
    }

    static void requestsRunUnderAHold(Container container) throws Exception {
        port = Integer.parseInt(ask("unused"));
        Sidecar sidecar = active();
        AutoCloseable server = container.start(port, sidecar);
        try (Hold hold = sidecar.hold()) {
            equal(get("/token"), "token " + hold.token());
            equal(get("/dispatch"), "token " + hold.token());
        }
        equal(get("/throw"), "500");
        equal(get("/complete"), "");
        equal(get("/timeout"), "500");

        Future<String> async = elsewhere(() -> get("/async"));
        ENTERED.acquire();
        // With no other member, requests would wait for the role.
        ask("join");
        ask("cordon");
        await("the drain", () -> !isActive(sidecar));
        PROCEED.release();
        equal(async.get(), "valid true, draining true");
        // A hold that any of those requests had left open would make it unclean.
        equal(ask("ended"), "clean");

        refused("/token", "/healthy", "/health/more", "/staticky", "/static/../token");
        equal(get("/health") + ", " + get("/static/a/b.css"), "held false, held false");
        equal(logged("SEVERE", ""), 0L);

        ask("uncordon");
        ask("handover");
        await("the role", () -> isActive(sidecar));
        Future<String> blocked = elsewhere(() -> get("/block"));
        ENTERED.acquire();
        ask("kill");
        // Work has begun, so this must not be the status that a load balancer repeats.
        equal(blocked.get(), "500");
        refused("/token", "/token");
        equal(logged("SEVERE", "cannot reach the sidecar"), 1L);
        equal(get("/health"), "held false");
        server.close();
    }

    static void theContainersFilterFindsTheServicesSidecar(Container container) throws Exception {
        port = Integer.parseInt(ask("unused"));
        Sidecar sidecar = active();
        AutoCloseable server = container.start(port, null);
        equal(get("/other") + ", " + get("/health") + ", " + get("/static/a"), "held true, held false, held false");
        AtomicBoolean broken = new AtomicBoolean(true);
        sidecar.addListener(new RoleListener() {
            @Override
            public void onActive(Hold hold) {
                check(!broken.get(), "the reset fails");
            }
        });
        refused("/other");
        broken.set(false);
        equal(get("/other"), "held true");
        server.close();
    }
}
