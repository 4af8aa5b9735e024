package io.github.batonha.spring;

import io.github.batonha.Sidecar;
import java.lang.annotation.Annotation;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.aop.Advisor;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.framework.AopInfrastructureBean;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.framework.autoproxy.AbstractAutoProxyCreator;
import org.springframework.aop.interceptor.AsyncExecutionInterceptor;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.StaticMethodMatcherPointcutAdvisor;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.BeanFactoryAware;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.Ordered;

/** Puts an {@link ActiveOnlyInterceptor} in front of each bean that has {@link ActiveOnly} methods. */
final class ActiveOnlyProcessor implements BeanPostProcessor, BeanFactoryAware, Ordered {
    private final Map<Class<?>, Set<Method>> methods = new ConcurrentHashMap<>();
    private ConfigurableListableBeanFactory beans;
    private Advisor advisor;

    @Override
    public void setBeanFactory(BeanFactory factory) {
        beans = (ConfigurableListableBeanFactory) factory;
        advisor = new ActiveOnlyAdvisor(new ActiveOnlyInterceptor(() -> beans.getBean(Sidecar.class)));
    }

    /** Comes before the processors of Scheduled and of message listeners, which keep the bean as they find it. */
    @Override
    public int getOrder() {
        return Ordered.LOWEST_PRECEDENCE - 1;
    }

    @Override
    public Object postProcessBeforeInitialization(Object bean, String name) {
        return bean;
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String name) {
        if (bean instanceof AopInfrastructureBean) {
            return bean;
        }
        Set<Method> annotated = new HashSet<>(methodsOf(AopProxyUtils.ultimateTargetClass(bean)));
        // A proxy, such as a repository, may have interfaces that its target lacks.
        if (AopUtils.isJdkDynamicProxy(bean)) {
            for (Class<?> face : bean.getClass().getInterfaces()) {
                annotated.addAll(methodsOf(face));
            }
        }
        if (annotated.isEmpty()) {
            return bean;
        }
        for (Method method : annotated) {
            checkOrder(method);
            Methods.checkNotReactive(ActiveOnly.class, method);
            for (Annotation other : method.getAnnotations()) {
                String word = other.annotationType().getSimpleName();
                if (word.equals("PostConstruct") || word.equals("PreDestroy")) {
                    throw Methods.refusal(ActiveOnly.class, method, "Spring calls a @" + word + " method without the proxy: use a RoleListener");
                }
            }
        }
        Object proxy = bean instanceof Advised ? advise((Advised) bean) : wrap(bean, annotated);
        annotated.forEach(method -> Methods.onProxy(ActiveOnly.class, method, proxy));
        return proxy;
    }

    private Set<Method> methodsOf(Class<?> type) {
        return methods.computeIfAbsent(type, key -> Methods.annotated(key, ActiveOnly.class).keySet());
    }

    private Object advise(Advised proxy) {
        // The hold goes around a transaction, so that it covers the commit, but on the thread that Async moves to.
        int position = 0;
        Advisor[] advisors = proxy.getAdvisors();
        for (int i = 0; i < advisors.length; i++) {
            if (advisors[i].getAdvice() instanceof AsyncExecutionInterceptor) {
                position = i + 1;
            }
        }
        proxy.addAdvisor(position, advisor);
        return proxy;
    }

    private Object wrap(Object bean, Set<Method> annotated) {
        Class<?> type = bean.getClass();
        ProxyFactory factory = new ProxyFactory(bean);
        Set<Method> called = new HashSet<>(annotated);
        called.addAll(Methods.annotated(type, BatonScheduled.class).keySet());
        boolean interfacesSuffice = called.stream().allMatch(method -> Methods.declaredIn(factory.getProxiedInterfaces(), method, type) != null);
        boolean isFinal = Modifier.isFinal(type.getModifiers());
        if (!interfacesSuffice || prefersClassProxies() && !isFinal) {
            for (Method method : annotated) {
                Methods.checkOverridable(ActiveOnly.class, method);
                if (isFinal) {
                    throw Methods.refusal(ActiveOnly.class, method, "a proxy cannot extend a final class: remove that modifier");
                }
            }
            factory.setProxyTargetClass(true);
        }
        factory.addAdvisor(advisor);
        return factory.getProxy(beans.getBeanClassLoader());
    }

    /** Spring Boot does, and its services inject beans by their classes. */
    private boolean prefersClassProxies() {
        return creators().values().stream().anyMatch(AbstractAutoProxyCreator::isProxyTargetClass);
    }

    /** A creator that came later would find the proxy in place of the bean, and could drop its transactions. */
    private void checkOrder(Method method) {
        creators().forEach((name, creator) -> {
            if (creator.getOrder() >= getOrder()) {
                throw Methods.refusal(ActiveOnly.class, method, "the proxy creator " + name + " comes after baton's: set its order to 0");
            }
        });
    }

    private Map<String, AbstractAutoProxyCreator> creators() {
        return beans.getBeansOfType(AbstractAutoProxyCreator.class, false, false);
    }

    private static final class ActiveOnlyAdvisor extends StaticMethodMatcherPointcutAdvisor {
        private static final long serialVersionUID = 1;

        ActiveOnlyAdvisor(ActiveOnlyInterceptor interceptor) {
            super(interceptor);
        }

        @Override
        public boolean matches(Method method, Class<?> type) {
            return Methods.has(AopUtils.getMostSpecificMethod(method, type), ActiveOnly.class);
        }
    }
}
