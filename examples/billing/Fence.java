import io.github.batonha.Hold;
import java.util.List;
import javax.sql.DataSource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

/** Writes that PostgreSQL refuses once a later term has begun. docs/guides/fencing.md explains the SQL. */
public class Fence {
    /** The write was rolled back, because its term is over. */
    static final class Refused extends RuntimeException {
        private static final long serialVersionUID = 1;

        Refused(long token, long mark) {
            super("the fence refused token " + token + ", because its mark is " + mark);
        }
    }

    private final JdbcTemplate sql;
    private final TransactionTemplate transaction;

    Fence(DataSource database) {
        sql = new JdbcTemplate(database);
        transaction = new TransactionTemplate(new DataSourceTransactionManager(database));
        // A standby connects now, so that a takeover need not, and a wrong URL or a missing table shows at once.
        transaction.execute(status -> sql.queryForObject("SELECT count(*) FROM baton_fence", Long.class));
    }

    /** Once this has returned, no write of an earlier term can commit. */
    void raise(Hold hold) {
        sql.update("INSERT INTO baton_fence (resource, token) VALUES ('billing', ?) ON CONFLICT (resource)"
                + " DO UPDATE SET token = excluded.token WHERE baton_fence.token < excluded.token", hold.token());
    }

    /** Runs a statement that ends in RETURNING id, and commits it only if the hold's token is still the mark. */
    List<Long> write(Hold hold, String statement, Object... values) {
        return transaction.execute(status -> {
            // Otherwise the locks of a frozen service would hold up its successor for ever.
            sql.execute("SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL tcp_user_timeout = '10s'");
            List<Long> ids = sql.queryForList(statement, Long.class, values);
            // The lock keeps the mark in place until the commit.
            long mark = sql.queryForObject("SELECT token FROM baton_fence WHERE resource = 'billing' FOR SHARE", Long.class);
            if (mark != hold.token()) {
                throw new Refused(hold.token(), mark);
            }
            return ids;
        });
    }
}
