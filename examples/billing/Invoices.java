import io.github.batonha.Hold;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.logging.Logger;
import javax.servlet.http.HttpServletResponse;
import javax.sql.DataSource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

/** Takes invoices. ActiveFilter lets a request in only on the active member, and under a hold. */
@RestController
public class Invoices {
    private static final int MAX_CUSTOMER = 1024;

    private final JdbcTemplate sql;
    private final Fence fence;

    Invoices(DataSource database, Fence fence) {
        this.sql = new JdbcTemplate(database);
        this.fence = fence;
    }

    /** Adds an invoice for the customer in the body, and answers with its ID. */
    @PostMapping("/invoices")
    void add(InputStream body, HttpServletResponse response) throws IOException {
        byte[] customer = body.readNBytes(MAX_CUSTOMER + 1);
        if (customer.length > MAX_CUSTOMER) {
            answer(response, 413, "the customer's name has more than " + MAX_CUSTOMER + " bytes");
            return;
        }
        Hold hold = Hold.current();
        long id = fence.write(hold, "INSERT INTO invoices (customer, token) VALUES (?, ?) RETURNING id",
                new String(customer, StandardCharsets.UTF_8), hold.token()).get(0);
        answer(response, 201, id);
    }

    @GetMapping("/invoices")
    void count(HttpServletResponse response) throws IOException {
        answer(response, 200, sql.queryForObject("SELECT count(*) FROM invoices", Long.class));
    }

    /** The load balancer repeats a request after a 503, which is safe only because nothing was written. */
    @ExceptionHandler
    void refused(Fence.Refused refusal, HttpServletResponse response) throws IOException {
        Logger.getLogger("billing").warning(refusal.getMessage());
        answer(response, 503, refusal.getMessage());
    }

    private static void answer(HttpServletResponse response, int status, Object text) throws IOException {
        response.setStatus(status);
        response.setContentType("text/plain");
        response.getWriter().println(text);
    }
}
