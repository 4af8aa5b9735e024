import io.github.batonha.Hold;
import io.github.batonha.RoleListener;
import io.github.batonha.spring.BatonScheduled;
import java.util.List;
import java.util.logging.Logger;

/** Sends the invoices, on the active member. */
public class Sender implements RoleListener {
    private static final Logger LOG = Logger.getLogger("billing");
    private static final long SEND_MILLIS = Long.getLong("sendMillis", 500);

    private final Fence fence;

    Sender(Fence fence) {
        this.fence = fence;
    }

    /** No request or run of the new term starts until this has returned. */
    @Override
    public void onActive(Hold hold) {
        // First, so that the last term cannot put a row in flight after the reset.
        fence.raise(hold);
        List<Long> reset = fence.write(hold, "UPDATE invoices SET state = 'new' WHERE state = 'sending' RETURNING id");
        LOG.info("active with token " + hold.token() + "; invoices put back: " + reset);
    }

    @Override
    public void onStandby() {
        LOG.info("standby");
    }

    /** A handover waits for the invoice in flight, and leaves the rest to the successor. */
    @BatonScheduled(cron = "* * * * * ?")
    public void send(Hold hold) throws InterruptedException {
        while (!hold.isDraining()) {
            List<Long> next = fence.write(hold, "UPDATE invoices SET state = 'sending', tries = tries + 1"
                    + " WHERE id = (SELECT min(id) FROM invoices WHERE state = 'new') RETURNING id");
            if (next.isEmpty()) {
                return;
            }
            hold.check();
            // Stands for a call to a mail server. The end of the hold interrupts it.
            Thread.sleep(SEND_MILLIS);
            fence.write(hold, "UPDATE invoices SET state = 'sent' WHERE id = ? RETURNING id", next.get(0));
        }
    }
}
