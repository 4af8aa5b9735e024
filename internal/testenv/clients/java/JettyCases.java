import io.github.batonha.Hold;
import io.github.batonha.Sidecar;
import io.github.batonha.servlet.javax.ActiveFilter;
import java.net.InetSocketAddress;
import java.util.EnumSet;
import javax.servlet.AsyncContext;
import javax.servlet.DispatcherType;
import javax.servlet.ServletException;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.FilterHolder;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

/** The filter's cases, for javax.servlet in Jetty. */
public final class JettyCases extends Cases {
    public static void main(String[] args) {
        run(JettyCases.class, args[0]);
    }

    static void requestsRunUnderAHold() throws Exception {
        FilterCases.requestsRunUnderAHold(JettyCases::start);
    }

    static void theContainersFilterFindsTheServicesSidecar() throws Exception {
        FilterCases.theContainersFilterFindsTheServicesSidecar(JettyCases::start);
    }

    private static AutoCloseable start(int port, Sidecar sidecar) throws Exception {
        FilterHolder filter;
        if (sidecar == null) {
            filter = new FilterHolder(ActiveFilter.class);
            filter.setInitParameter("exclude", "\n  /health,\n  /static/*\n");
        } else {
            filter = new FilterHolder(new ActiveFilter(sidecar).exclude("/health", "/static/*"));
        }
        ServletContextHandler context = new ServletContextHandler();
        context.addFilter(filter, "/*", EnumSet.allOf(DispatcherType.class));
        context.addServlet(new ServletHolder(new Pages()), "/*");
        Server server = new Server(new InetSocketAddress("127.0.0.1", port));
        server.setHandler(context);
        server.start();
        return server::stop;
    }

    private static final class Pages extends HttpServlet {
        private static final long serialVersionUID = 1;

        @Override
        protected void service(HttpServletRequest request, HttpServletResponse response) throws ServletException {
            try {
                FilterCases.serve(new Exchange(request, response));
            } catch (Exception e) {
                throw new ServletException(e);
            }
        }
    }

    private static final class Exchange implements FilterCases.Exchange {
        private final HttpServletRequest request;
        private final HttpServletResponse response;
        private AsyncContext async;

        Exchange(HttpServletRequest request, HttpServletResponse response) {
            this.request = request;
            this.response = response;
        }

        @Override
        public String path() {
            return request.getPathInfo();
        }

        @Override
        public boolean isRedispatch() {
            return request.getDispatcherType() == DispatcherType.ASYNC;
        }

        @Override
        public Hold hold() {
            return (Hold) request.getAttribute(ActiveFilter.HOLD);
        }

        @Override
        public void write(String text) throws Exception {
            response.getWriter().write(text);
        }

        @Override
        public void startAsync(long timeoutMillis) {
            async = request.startAsync();
            async.setTimeout(timeoutMillis);
        }

        @Override
        public void dispatch() {
            async.dispatch();
        }

        @Override
        public void complete() {
            async.complete();
        }
    }
}
