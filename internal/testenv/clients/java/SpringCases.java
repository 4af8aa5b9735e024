import io.github.batonha.Hold;
import io.github.batonha.RoleListener;
import io.github.batonha.Run;
import io.github.batonha.Sidecar;
import io.github.batonha.SidecarException;
import io.github.batonha.StandbyException;
import io.github.batonha.spring.ActiveOnly;
import io.github.batonha.spring.BatonAutoConfiguration;
import io.github.batonha.spring.BatonScheduled;
import io.github.batonha.spring.BatonSpring;
import io.github.batonha.spring.EnableBaton;
import java.io.IOException;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.util.List;
import java.util.Map;
import java.util.TimeZone;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Flow;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.aopalliance.intercept.MethodInterceptor;
import org.springframework.aop.Advisor;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.framework.autoproxy.InfrastructureAdvisorAutoProxyCreator;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.Lazy;
import org.springframework.context.annotation.Role;
import org.springframework.context.annotation.Scope;
import org.springframework.core.env.MapPropertySource;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.AsyncAnnotationBeanPostProcessor;
import org.springframework.scheduling.annotation.AsyncResult;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.scheduling.annotation.ScheduledAnnotationBeanPostProcessor;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.annotation.AnnotationTransactionAttributeSource;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.interceptor.TransactionAttributeSourceAdvisor;
import org.springframework.transaction.interceptor.TransactionInterceptor;
import org.springframework.transaction.support.SimpleTransactionStatus;

/**
 * The cases of the annotations on interface proxies. Debian's Spring cannot generate classes as it comes. So the beans
 * have interfaces, no class is a Configuration, and Spring's own processors are registered one by one.
 */
public final class SpringCases extends Cases {
    private static final String NEVER = "0 0 0 29 2 ?";
    private static final List<String> EVENTS = new CopyOnWriteArrayList<>();

    public static void main(String[] args) {
        run(SpringCases.class, args[0]);
    }

    private static AnnotationConfigApplicationContext context(Map<String, Object> properties, Class<?>... beans) {
        AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
        context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("test", properties));
        context.register(beans);
        context.refresh();
        return context;
    }

    /** Records an event, and fails on a thread that has no valid hold. */
    private static void held(String event) {
        Hold.current().check();
        EVENTS.add(event);
    }

    private static void expect(String... events) {
        equal(EVENTS, List.of(events));
        EVENTS.clear();
    }

    @EnableBaton
    static class Baton {}

    static class Transactions {
        @Bean
        static InfrastructureAdvisorAutoProxyCreator creator() {
            InfrastructureAdvisorAutoProxyCreator creator = new InfrastructureAdvisorAutoProxyCreator();
            creator.setOrder(0);
            return creator;
        }

        @Bean
        @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
        Advisor transactions() {
            return new TransactionAttributeSourceAdvisor(new TransactionInterceptor(manager(), new AnnotationTransactionAttributeSource()));
        }

        private PlatformTransactionManager manager() {
            return new PlatformTransactionManager() {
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
            };
        }
    }

    interface Billing {
        void send(Run run);

        void fail(Hold hold);

        void monday();
    }

    @Lazy
    public static class Invoices implements Billing {
        @BatonScheduled(cron = "${invoices.cron}", zone = "${invoices.zone:GMT+2}", catchUp = "off", overlap = "skip", rerun = true)
        @Transactional
        public void send(Run run) {
            held(run.job());
        }

        @BatonScheduled(cron = NEVER, name = "${name}", timeLimit = "1m")
        @Transactional
        public void fail(Hold hold) {
            throw new IllegalStateException("no paper");
        }

        @BatonScheduled(cron = "${off:-}")
        public void off() {}

        // Sunday is 1 in Quartz, so the sidecar refuses this unless it is told the dialect.
        @BatonScheduled(cron = "0 0 0 ? 2 1#5")
        public void monday() {}
    }

    public static class Reset implements RoleListener, DisposableBean {
        @Override
        public void onActive(Hold hold) {
            held("active");
        }

        @Override
        public void onStandby() {
            EVENTS.add("standby");
        }

        @Override
        public void destroy() {
            EVENTS.add("destroyed");
        }
    }

    static void scheduledMethodsRunThroughTheirProxies() throws Exception {
        TimeZone.setDefault(TimeZone.getTimeZone("Asia/Tokyo"));
        var context = context(Map.of("invoices.cron", NEVER, "name", "printer"), Baton.class, Transactions.class, Invoices.class, Reset.class);
        await("the listener", () -> !EVENTS.isEmpty());
        trigger("Invoices.send", "succeeded");
        expect("active", "begin", "Invoices.send", "commit");
        trigger("printer", "failed");
        expect("begin", "rollback");
        check(ask("log").contains("IllegalStateException: no paper"), "the sidecar did not get the method's own exception");
        equal(ask("jobs"), "Invoices.monday=Asia/Tokyo Invoices.send=Etc/GMT-2 printer=Asia/Tokyo");
        context.close();
        expect("standby", "destroyed");
        equal(ask("ended"), "clean");
    }

    public interface Ledger {
        void post();

        long token();

        void throwing(Exception e) throws Exception;

        CompletableFuture<String> later(CompletableFuture<String> result);

        String anywhere();
    }

    public static class Books implements Ledger {
        @ActiveOnly
        @Transactional
        public void post() {
            held("post");
        }

        @ActiveOnly
        public long token() {
            return Hold.current().token();
        }

        @ActiveOnly
        public void throwing(Exception e) throws Exception {
            throw e;
        }

        @ActiveOnly
        public CompletableFuture<String> later(CompletableFuture<String> result) {
            return result;
        }

        public String anywhere() {
            return "here";
        }
    }

    public interface Store<T> {
        void save(T value);
    }

    public static final class Files implements Store<String> {
        @Override
        @ActiveOnly
        public void save(String value) {
            held(value);
        }
    }

    /** Its proxy's target does not implement it, as with Spring Data. */
    public interface Repository {
        @ActiveOnly
        void purge();
    }

    static class Repositories {
        @Bean
        Repository repository() {
            return ProxyFactory.getProxy(Repository.class, (MethodInterceptor) call -> {
                held("purge");
                return null;
            });
        }
    }

    static void activeOnlyMethodsRunUnderAHold() throws Exception {
        var context = context(Map.of(), Baton.class, Transactions.class, Books.class, Files.class, Repositories.class);
        Sidecar sidecar = context.getBean(Sidecar.class);
        Ledger ledger = context.getBean(Ledger.class);
        @SuppressWarnings("unchecked")
        Store<String> store = context.getBean(Store.class);
        Action all = () -> {
            ledger.post();
            store.save("save");
            context.getBean(Repository.class).purge();
        };
        await("the role", () -> isActive(sidecar));
        all.run();
        expect("begin", "post", "commit", "save", "purge");
        check(ledger.token() > 1, "no token");
        fails(IOException.class, () -> ledger.throwing(new IOException()));
        fails(StandbyException.class, () -> ledger.throwing(new StandbyException("its own")), "its own");

        CompletableFuture<String> pending = ledger.later(new CompletableFuture<>());
        fails(IllegalStateException.class, Hold::current);
        ask("cordon");
        await("the drain", () -> !isActive(sidecar));
        fails(StandbyException.class, ledger::token, "switching");
        pending.complete("done");
        equal(ask("ended"), "clean");

        all.run();
        expect();
        fails(StandbyException.class, ledger::token);
        equal(ledger.anywhere(), "here");
        ask("kill");
        fails(SidecarException.class, ledger::post, "cannot reach");
        context.close();
    }

    @Import({AsyncAnnotationBeanPostProcessor.class, ScheduledAnnotationBeanPostProcessor.class})
    static class Timers {}

    /** Its Async processor comes before baton's. */
    @Import(ScheduledAnnotationBeanPostProcessor.class)
    static class EarlyTimers {
        @Bean
        static AsyncAnnotationBeanPostProcessor async() {
            AsyncAnnotationBeanPostProcessor processor = new AsyncAnnotationBeanPostProcessor();
            processor.setOrder(0);
            return processor;
        }
    }

    public interface Polling {
        void tick();

        void poll();

        Future<Thread> work();
    }

    public static class Poller implements Polling {
        static final AtomicInteger TICKS = new AtomicInteger();
        static final AtomicInteger POLLS = new AtomicInteger();

        @Scheduled(fixedDelay = 10)
        public void tick() {
            TICKS.incrementAndGet();
        }

        @Scheduled(fixedDelay = 10)
        @ActiveOnly
        public void poll() {
            POLLS.incrementAndGet();
        }

        @Async
        @ActiveOnly
        public Future<Thread> work() {
            Hold.current().check();
            return new AsyncResult<>(Thread.currentThread());
        }
    }

    static void activeOnlyGoesWithScheduledAndAsync() throws Exception {
        for (Class<?> timers : List.of(Timers.class, EarlyTimers.class)) {
            var context = context(Map.of(), timers, Baton.class, Poller.class);
            int before = Poller.POLLS.get();
            await("a poll", () -> Poller.POLLS.get() > before);
            check(context.getBean(Polling.class).work().get() != Thread.currentThread(), "it was not asynchronous");
            ask("cordon");
            equal(ask("ended"), "clean");
            int polls = Poller.POLLS.get();
            int ticks = Poller.TICKS.get();
            await("more ticks", () -> Poller.TICKS.get() > ticks + 5);
            equal(Poller.POLLS.get(), polls);
            fails(StandbyException.class, () -> context.getBean(Polling.class).work().get());
            context.close();
            ask("uncordon");
        }
    }

    static class Private {
        @ActiveOnly
        private void act() {}
    }

    static class Final {
        @ActiveOnly
        public final void act() {}
    }

    static class Static {
        @ActiveOnly
        public static void act() {}
    }

    static final class FinalClass {
        @ActiveOnly
        public void act() {}
    }

    static class NotInTheInterface implements Runnable {
        @ActiveOnly
        public void act() {}

        @Override
        @Transactional
        public void run() {}
    }

    static class Reactive {
        @ActiveOnly
        public Flow.Publisher<String> act() {
            return null;
        }
    }

    /** The client goes by the name, as javax and jakarta each have one. */
    @Retention(RetentionPolicy.RUNTIME)
    @interface PostConstruct {}

    static class Initializer {
        @ActiveOnly
        @PostConstruct
        public void act() {}
    }

    static class Parameter {
        @BatonScheduled(cron = NEVER)
        public void act(String text) {}
    }

    static class Both {
        @BatonScheduled(cron = NEVER)
        @Scheduled(cron = NEVER)
        public void act() {}
    }

    static class Asynchronous {
        @BatonScheduled(cron = NEVER)
        @Async
        public void act() {}
    }

    static class Placeholder {
        @BatonScheduled(cron = "${missing}")
        public void act() {}
    }

    static class Zone {
        @BatonScheduled(cron = NEVER, zone = "Mars/Olympus")
        public void act() {}
    }

    static class Twice {
        @BatonScheduled(cron = NEVER)
        public void act() {}

        @BatonScheduled(cron = NEVER)
        public void act(Run run) {}
    }

    @Scope("prototype")
    static class Prototype {
        @BatonScheduled(cron = NEVER)
        public void act() {}
    }

    static class BehindAProxy implements Runnable {
        @BatonScheduled(cron = NEVER)
        public void act() {}

        @Override
        @Transactional
        public void run() {}
    }

    static class BadSchedule {
        @BatonScheduled(cron = "0 61 * * * ?")
        public void act() {}
    }

    static void aMethodThatCannotWorkFailsTheStart() {
        Map<Class<?>, String> reasons = Map.ofEntries(
                Map.entry(Private.class, "private"), Map.entry(Final.class, "final method"), Map.entry(Static.class, "static"),
                Map.entry(FinalClass.class, "final class"), Map.entry(NotInTheInterface.class, "interfaces"),
                Map.entry(Reactive.class, "reactive"), Map.entry(Parameter.class, "parameters"), Map.entry(Both.class, "every member"),
                Map.entry(Asynchronous.class, "asynchronous"), Map.entry(Placeholder.class, "${missing}"),
                Map.entry(Zone.class, "Mars/Olympus"), Map.entry(Twice.class, "two jobs"), Map.entry(Prototype.class, "singleton"),
                Map.entry(Initializer.class, "RoleListener"), Map.entry(BehindAProxy.class, "interfaces"));
        reasons.forEach((bean, reason) ->
                fails(IllegalStateException.class, () -> context(Map.of(), Baton.class, Transactions.class, bean), bean.getName() + ".act", reason));
        fails(IllegalStateException.class, () -> context(Map.of(), Baton.class, InfrastructureAdvisorAutoProxyCreator.class, Files.class),
                "Files.save", "order");
        fails(SidecarException.class, () -> context(Map.of(), Baton.class, BadSchedule.class), "BadSchedule.act");
        fails(IllegalStateException.class, () -> context(Map.of("baton.sidecar", "none"), Baton.class, BadSchedule.class), "BadSchedule.act");
        fails(SidecarException.class, () -> context(Map.of("baton.sidecar", ""), Baton.class), "BATON_SIDECAR");
    }

    static class Ticker {
        @BatonScheduled(cron = "* * * * * ?")
        private void cron() {
            held("cron");
            throw new IllegalStateException("this must not stop the next run");
        }

        @BatonScheduled(cron = "@every 1s")
        void every() {
            held("every");
        }
    }

    static class OwnSidecar {
        @Bean
        Sidecar sidecar() {
            return new Sidecar("none");
        }
    }

    static void withNoneSpringFiresTheMethods() throws Exception {
        ask("kill");
        AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
        BatonSpring.register(context);
        context.register(Baton.class, OwnSidecar.class, Ticker.class, Reset.class);
        context.refresh();
        await("two runs of each", () -> EVENTS.indexOf("cron") < EVENTS.lastIndexOf("cron") && EVENTS.indexOf("every") < EVENTS.lastIndexOf("every"));
        awaitLog("SEVERE", "Ticker.cron");
        context.close();
        equal(EVENTS.get(0), "active");
        equal(EVENTS.subList(EVENTS.size() - 2, EVENTS.size()), List.of("standby", "destroyed"));
    }

    static void theAutoConfigurationConnectsOnlyIfBatonIsUsed() throws Exception {
        context(Map.of("baton.sidecar", ""), BatonAutoConfiguration.class).close();
        fails(SidecarException.class, () -> context(Map.of("baton.sidecar", ""), BatonAutoConfiguration.class, Books.class), "BATON_SIDECAR");
        var context = context(Map.of(), BatonAutoConfiguration.class, Reset.class);
        await("the listener", () -> EVENTS.contains("active"));
        context.close();
    }
}
