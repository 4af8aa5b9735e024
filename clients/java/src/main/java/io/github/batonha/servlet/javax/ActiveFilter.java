package io.github.batonha.servlet.javax;

import io.github.batonha.Hold;
import io.github.batonha.Sidecar;
import io.github.batonha.internal.RequestGate;
import java.io.IOException;
import java.util.Objects;
import javax.servlet.AsyncEvent;
import javax.servlet.AsyncListener;
import javax.servlet.DispatcherType;
import javax.servlet.Filter;
import javax.servlet.FilterChain;
import javax.servlet.FilterConfig;
import javax.servlet.ServletException;
import javax.servlet.ServletRequest;
import javax.servlet.ServletResponse;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;

/**
 * Serves each request under a hold, or answers 503 having done nothing. Map it to REQUEST and ASYNC dispatches, before
 * any filter that acts.
 */
public final class ActiveFilter implements Filter {
    /** The request's attribute that has its {@link Hold}, for work on other threads. */
    public static final String HOLD = "io.github.batonha.Hold";

    private final RequestGate gate;

    /** Uses the Sidecar that the service has started, or else the address that {@link Sidecar#Sidecar()} reads. */
    public ActiveFilter() {
        gate = new RequestGate(null);
    }

    public ActiveFilter(Sidecar sidecar) {
        gate = new RequestGate(Objects.requireNonNull(sidecar, "sidecar"));
    }

    /** Lets every member serve paths such as "/health" or "/static/*". So does the init parameter "exclude". */
    public ActiveFilter exclude(String... paths) {
        gate.exclude(paths);
        return this;
    }

    @Override
    public void init(FilterConfig config) {
        gate.configure(config.getInitParameter("exclude"));
    }

    @Override
    public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain) throws IOException, ServletException {
        HttpServletRequest http = (HttpServletRequest) request;
        Hold earlier = (Hold) request.getAttribute(HOLD);
        if (earlier != null && request.getDispatcherType() == DispatcherType.ASYNC) {
            // If the hold has ended, this throws. A 503 would have the load balancer repeat work that has begun.
            Hold shared = earlier.share();
            try (shared) {
                chain.doFilter(request, response);
            }
        } else if (earlier != null || request.getDispatcherType() == DispatcherType.ERROR
                || gate.excludes(http.getServletPath(), http.getPathInfo())) {
            chain.doFilter(request, response);
        } else {
            serve(request, (HttpServletResponse) response, chain);
        }
    }

    private void serve(ServletRequest request, HttpServletResponse response, FilterChain chain) throws IOException, ServletException {
        Hold hold = gate.hold();
        if (hold == null) {
            // sendError would run the service's error page.
            response.setStatus(HttpServletResponse.SC_SERVICE_UNAVAILABLE);
            response.setContentType("text/plain");
            response.getWriter().write(RequestGate.REFUSAL);
            return;
        }
        request.setAttribute(HOLD, hold);
        try {
            chain.doFilter(request, response);
        } finally {
            hold.detach();
            if (!closesOnCompletion(request, hold)) {
                hold.close();
            }
        }
    }

    private static boolean closesOnCompletion(ServletRequest request, Hold hold) {
        if (!request.isAsyncStarted()) {
            return false;
        }
        try {
            request.getAsyncContext().addListener(new Closer(hold));
            return true;
        } catch (IllegalStateException e) {
            // Another thread has just completed it.
            return false;
        }
    }

    /** Servlet 3 has no default for this. */
    @Override
    public void destroy() {}

    /** Closes the hold of an async request, which completes after a timeout or an error too. */
    private static final class Closer implements AsyncListener {
        private final Hold hold;

        Closer(Hold hold) {
            this.hold = hold;
        }

        @Override
        public void onComplete(AsyncEvent event) {
            hold.close();
        }

        @Override
        public void onStartAsync(AsyncEvent event) {
            // Each cycle drops the listeners of the last.
            event.getAsyncContext().addListener(this);
        }

        @Override
        public void onTimeout(AsyncEvent event) {}

        @Override
        public void onError(AsyncEvent event) {}
    }
}
