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
import org.springframework.aop.interceptor.AsyncExecutionInterceptor;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.StaticMethodMatcherPointcutAdvisor;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.BeanFactoryAware;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.core.Ordered;

/** Puts an {@link ActiveOnlyInterceptor} in front of each bean that has {@link ActiveOnly} methods. */
final class ActiveOnlyProcessor implements BeanPostProcessor, BeanFactoryAware, Ordered {
    private final Map<Class<?>, Set<Method>> methods = new ConcurrentHashMap<>();
    private ConfigurableBeanFactory beans;
    private Advisor advisor;

    @Override
    public void setBeanFactory(BeanFactory factory) {
        beans = (ConfigurableBeanFactory) factory;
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
        Object proxy = bean instanceof Advised ? advise((Advised) bean) : wrap(bean, annotated.iterator().next());
        for (Method method : annotated) {
            Methods.onProxy(ActiveOnly.class, method, proxy);
            Methods.checkNotReactive(ActiveOnly.class, method);
            for (Annotation other : method.getAnnotations()) {
                String word = other.annotationType().getSimpleName();
                if (word.equals("PostConstruct") || word.equals("PreDestroy")) {
                    throw Methods.refusal(ActiveOnly.class, method, "Spring calls a @" + word + " method without the proxy: use a RoleListener");
                }
            }
        }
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

    private Object wrap(Object bean, Method example) {
        ProxyFactory factory = new ProxyFactory(bean);
        boolean isFinal = Modifier.isFinal(bean.getClass().getModifiers());
        if (isFinal && factory.getProxiedInterfaces().length == 0) {
            throw Methods.refusal(ActiveOnly.class, example, "a proxy cannot extend a final class: remove that modifier");
        }
        // A class proxy can still be injected by its class.
        factory.setProxyTargetClass(!isFinal);
        factory.addAdvisor(advisor);
        return factory.getProxy(beans.getBeanClassLoader());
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
