import io.github.batonha.Hold;
import io.github.batonha.Sidecar;
import io.github.batonha.servlet.jakarta.ActiveFilter;
import jakarta.servlet.AsyncContext;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import org.apache.catalina.Context;
import org.apache.catalina.Wrapper;
import org.apache.catalina.startup.Tomcat;
import org.apache.tomcat.util.descriptor.web.FilterDef;
import org.apache.tomcat.util.descriptor.web.FilterMap;

/** The filter's cases, for jakarta.servlet in Tomcat. */
public final class TomcatCases extends Cases {
    public static void main(String[] args) {
        run(TomcatCases.class, args[0]);
    }

    static void requestsRunUnderAHold() throws Exception {
        FilterCases.requestsRunUnderAHold(TomcatCases::start);
    }

    static void theContainersFilterFindsTheServicesSidecar() throws Exception {
        FilterCases.theContainersFilterFindsTheServicesSidecar(TomcatCases::start);
    }

    private static AutoCloseable start(int port, Sidecar sidecar) throws Exception {
        FilterDef filter = new FilterDef();
        filter.setFilterName("active");
        filter.setAsyncSupported("true");
        if (sidecar == null) {
            filter.setFilterClass(ActiveFilter.class.getName());
            filter.addInitParameter("exclude", "/health /static/*");
        } else {
            filter.setFilter(new ActiveFilter(sidecar).exclude("/health", "/static/*"));
        }
        FilterMap mapping = new FilterMap();
        mapping.setFilterName("active");
        mapping.addURLPattern("/*");
        mapping.setDispatcher("REQUEST");
        mapping.setDispatcher("ASYNC");
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(port);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Context context = tomcat.addContext("", null);
        context.addFilterDef(filter);
        context.addFilterMap(mapping);
        Wrapper servlet = Tomcat.addServlet(context, "pages", new Pages());
        servlet.setAsyncSupported(true);
        servlet.addMapping("/*");
        tomcat.start();
        return () -> {
            tomcat.stop();
            tomcat.destroy();
        };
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
