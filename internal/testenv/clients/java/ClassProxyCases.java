import io.github.batonha.Hold;
import io.github.batonha.RoleListener;
import io.github.batonha.StandbyException;
import io.github.batonha.spring.ActiveOnly;
import io.github.batonha.spring.BatonScheduled;
import io.github.batonha.spring.EnableBaton;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.aop.support.AopUtils;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.annotation.EnableTransactionManagement;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.SimpleTransactionStatus;

/** A service as the guide and Spring Boot have it: a Configuration, and beans that are proxied and injected by their classes. */
public final class ClassProxyCases extends Cases {
    private static final List<String> EVENTS = new CopyOnWriteArrayList<>();

    public static void main(String[] args) {
        run(ClassProxyCases.class, args[0]);
    }

    private static void held(String event) {
        Hold.current().check();
        EVENTS.add(event);
    }

    private static void expect(String... events) {
        equal(EVENTS, List.of(events));
        EVENTS.clear();
    }

    static class Transactions implements PlatformTransactionManager {
        @Override
        public TransactionStatus getTransaction(TransactionDefinition definition) {
            held("begin");
            return new SimpleTransactionStatus();
        }

        @Override
        public void commit(TransactionStatus status) {
            held("commit");
        }

        @Override
        public void rollback(TransactionStatus status) {
            held("rollback");
        }
    }

    static class Invoices implements RoleListener {
        // A proxy's own copy of this is null, so a call that misses the target fails.
        private final String name = new String("send");

        @Override
        public void onActive(Hold hold) {
            held("active");
        }

        @BatonScheduled(cron = "0 0 0 29 2 ?")
        @Transactional
        public void send(Hold hold) {
            held(name.trim());
        }

        @ActiveOnly
        @Transactional
        public void post() {
            held("post");
        }
    }

    static class Rates {
        @ActiveOnly
        long token() {
            return Hold.current().token();
        }
    }

    static void theGuidesServiceRunsOnClassProxies() throws Exception {
        try (var context = new AnnotationConfigApplicationContext(Config.class, AsInBoot.class)) {
            Invoices invoices = context.getBean(Invoices.class);
            Rates rates = context.getBean(Rates.class);
            check(AopUtils.isCglibProxy(invoices) && AopUtils.isCglibProxy(rates), "the beans have no class proxies");
            trigger("Invoices.send", "succeeded");
            expect("active", "begin", "send", "commit");
            invoices.post();
            expect("begin", "post", "commit");
            check(rates.token() > 1, "the method had no term's token");

            ask("cordon");
            equal(ask("ended"), "clean");
            invoices.post();
            expect();
            fails(StandbyException.class, rates::token);
        }
    }

    static void aMethodThatAnInterfaceProxyHidesFailsTheStart() {
        fails(IllegalStateException.class, () -> new AnnotationConfigApplicationContext(Config.class, AsInPlainSpring.class), "set proxyTargetClass");
    }
}

// Spring 4 reads these from their class files, and cannot read a nested class of Java 11.

@Configuration
@EnableBaton
class Config {
    @Bean
    ClassProxyCases.Invoices invoices() {
        return new ClassProxyCases.Invoices();
    }

    @Bean
    ClassProxyCases.Rates rates() {
        return new ClassProxyCases.Rates();
    }

    @Bean
    PlatformTransactionManager transactions() {
        return new ClassProxyCases.Transactions();
    }
}

@Configuration
@EnableTransactionManagement(proxyTargetClass = true)
class AsInBoot {}

@Configuration
@EnableTransactionManagement
class AsInPlainSpring {}
