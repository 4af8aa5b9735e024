package io.github.batonha.spring;

import io.github.batonha.RoleListener;
import io.github.batonha.Sidecar;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.BeanFactoryAware;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.EmbeddedValueResolverAware;
import org.springframework.context.SmartLifecycle;
import org.springframework.core.annotation.AnnotationAwareOrderComparator;
import org.springframework.util.ClassUtils;
import org.springframework.util.StringValueResolver;

/** Gives the context's jobs and listeners to its Sidecar, which it starts last and closes first. */
final class SidecarLifecycle implements SmartInitializingSingleton, SmartLifecycle, DisposableBean, BeanFactoryAware, EmbeddedValueResolverAware {
    /** Starts the name of the bean behind a scoped proxy. The proxy is a bean too, and is the one to call. */
    private static final String SCOPED_TARGET = "scopedTarget.";

    private ConfigurableListableBeanFactory beans;
    private StringValueResolver resolver;
    private boolean always;
    /** Is null if nothing uses baton. */
    private Sidecar sidecar;
    private boolean inherited;
    private StandaloneScheduler standalone;
    private volatile boolean running;

    public void setAlways(boolean always) {
        this.always = always;
    }

    @Override
    public void setBeanFactory(BeanFactory factory) {
        beans = (ConfigurableListableBeanFactory) factory;
    }

    @Override
    public void setEmbeddedValueResolver(StringValueResolver resolver) {
        this.resolver = resolver;
    }

    /** Comes before a web server starts, so that no request gets ahead of the listeners. */
    @Override
    public void afterSingletonsInstantiated() {
        List<ScheduledMethod> methods = new ArrayList<>();
        List<RoleListener> listeners = new ArrayList<>();
        boolean used = always || beans.containsSingleton(DefaultSidecar.NAME);
        // Going by definitions finds lazy beans too, whose jobs would otherwise never run.
        for (String name : beans.getBeanNamesForType(Object.class)) {
            Class<?> type = name.startsWith(SCOPED_TARGET) ? null : typeOf(name);
            if (type == null) {
                continue;
            }
            used = used || !Methods.annotated(type, ActiveOnly.class).isEmpty();
            if (RoleListener.class.isAssignableFrom(type)) {
                listeners.add(beans.getBean(name, RoleListener.class));
            }
            Methods.annotated(type, BatonScheduled.class).forEach((method, settings) -> {
                ScheduledMethod scheduled = new ScheduledMethod(type, method, settings, resolver);
                if (!scheduled.cron().equals("-")) {
                    schedule(name, scheduled);
                    methods.add(scheduled);
                }
            });
        }
        if (!used && methods.isEmpty() && listeners.isEmpty()) {
            return;
        }
        sidecar = beans.getBean(Sidecar.class);
        inherited = beans.getBeanNamesForType(Sidecar.class).length == 0;
        AnnotationAwareOrderComparator.sort(listeners);
        listeners.forEach(sidecar::addListener);
        if (sidecar.isStandalone()) {
            standalone = new StandaloneScheduler(sidecar, methods);
        }
    }

    private Class<?> typeOf(String name) {
        Class<?> type = beans.getType(name);
        if (type != null && Proxy.isProxyClass(type) && beans.isSingleton(name)) {
            type = AopProxyUtils.ultimateTargetClass(beans.getBean(name));
        }
        return type == null ? null : ClassUtils.getUserClass(type);
    }

    private void schedule(String bean, ScheduledMethod method) {
        if (!beans.isSingleton(bean)) {
            throw method.refusal("the bean " + bean + " is not a singleton: make it one");
        }
        try {
            beans.getBean(Sidecar.class).schedule(method.job(beans.getBean(bean)));
        } catch (IllegalArgumentException e) {
            throw method.refusal(e.getMessage());
        }
    }

    @Override
    public void start() {
        if (sidecar != null) {
            sidecar.start();
        }
        if (standalone != null) {
            standalone.start();
        }
        running = true;
    }

    @Override
    public void stop() {
        if (!running) {
            return;
        }
        running = false;
        if (standalone != null) {
            standalone.stop();
        }
        if (sidecar != null && !inherited) {
            sidecar.close();
        }
    }

    /** Blocks, because Spring would wait only 30 s for the callback, and --stop-timeout may be longer. */
    @Override
    public void stop(Runnable callback) {
        stop();
        callback.run();
    }

    /** A refresh that fails late destroys the beans without stopping them. */
    @Override
    public void destroy() {
        stop();
    }

    @Override
    public boolean isRunning() {
        return running;
    }

    @Override
    public boolean isAutoStartup() {
        return true;
    }

    @Override
    public int getPhase() {
        return Integer.MAX_VALUE;
    }
}
