import com.zaxxer.hikari.HikariDataSource;
import io.github.batonha.Sidecar;
import io.github.batonha.servlet.javax.ActiveFilter;
import io.github.batonha.spring.EnableBaton;
import java.net.InetSocketAddress;
import java.util.EnumSet;
import java.util.Objects;
import javax.servlet.DispatcherType;
import org.eclipse.jetty.server.NetworkConnector;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.FilterHolder;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.web.context.support.AnnotationConfigWebApplicationContext;
import org.springframework.web.servlet.DispatcherServlet;
import org.springframework.web.servlet.mvc.method.annotation.ExceptionHandlerExceptionResolver;
import org.springframework.web.servlet.mvc.method.annotation.RequestMappingHandlerAdapter;
import org.springframework.web.servlet.mvc.method.annotation.RequestMappingHandlerMapping;

/** Starts Spring and Jetty. With Spring Boot, only the annotation EnableBaton and the filter would be left. */
@EnableBaton
@Import({Fence.class, Invoices.class, Sender.class,
    RequestMappingHandlerMapping.class, RequestMappingHandlerAdapter.class, ExceptionHandlerExceptionResolver.class})
public class Billing {
    @Bean
    HikariDataSource database() {
        HikariDataSource pool = new HikariDataSource();
        pool.setJdbcUrl(Objects.requireNonNull(System.getenv("DATABASE_URL"), "set DATABASE_URL to a JDBC URL"));
        return pool;
    }

    public static void main(String[] args) throws Exception {
        Server jetty = new Server(new InetSocketAddress(System.getProperty("host", "127.0.0.1"), Integer.getInteger("port", 8080)));
        // The member can become active as soon as Spring has started, so requests must be able to queue by then.
        ((NetworkConnector) jetty.getConnectors()[0]).open();

        ServletContextHandler web = new ServletContextHandler(jetty, "/");
        AnnotationConfigWebApplicationContext spring = new AnnotationConfigWebApplicationContext();
        spring.setServletContext(web.getServletContext());
        spring.register(Billing.class);
        spring.refresh();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> shutDown(spring)));

        web.addFilter(new FilterHolder(new ActiveFilter(spring.getBean(Sidecar.class))), "/*", EnumSet.of(DispatcherType.REQUEST));
        web.addServlet(new ServletHolder(new DispatcherServlet(spring)), "/");
        jetty.start();
    }

    private static void shutDown(AnnotationConfigWebApplicationContext spring) {
        // This hands the role over.
        spring.close();
        try {
            // Until the load balancer's checks have noticed, requests must get the filter's 503, and not a reset.
            Thread.sleep(1000);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }
}
