package io.github.batonha.spring;

import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.beans.factory.support.RootBeanDefinition;
import org.springframework.context.annotation.ImportBeanDefinitionRegistrar;
import org.springframework.core.type.AnnotationMetadata;

/** Adds baton to a Spring context. */
public final class BatonSpring {
    private BatonSpring() {}

    /**
     * Makes {@link BatonScheduled} and {@link ActiveOnly} work, adds the beans that are RoleListeners, and adds a
     * Sidecar bean unless there is one. The context starts and closes that bean. Call this before the refresh.
     */
    public static void register(BeanDefinitionRegistry registry) {
        register(registry, true);
    }

    private static void register(BeanDefinitionRegistry registry, boolean always) {
        define(registry, DefaultSidecar.class);
        define(registry, ActiveOnlyProcessor.class);
        BeanDefinition lifecycle = define(registry, SidecarLifecycle.class);
        if (always) {
            lifecycle.getPropertyValues().add("always", true);
        }
    }

    private static BeanDefinition define(BeanDefinitionRegistry registry, Class<?> type) {
        if (!registry.containsBeanDefinition(type.getName())) {
            RootBeanDefinition definition = new RootBeanDefinition(type);
            definition.setRole(BeanDefinition.ROLE_INFRASTRUCTURE);
            // Spring Boot can make every bean lazy that does not say otherwise.
            definition.setLazyInit(false);
            registry.registerBeanDefinition(type.getName(), definition);
        }
        return registry.getBeanDefinition(type.getName());
    }

    static final class Always implements ImportBeanDefinitionRegistrar {
        @Override
        public void registerBeanDefinitions(AnnotationMetadata metadata, BeanDefinitionRegistry registry) {
            register(registry, true);
        }
    }

    static final class IfUsed implements ImportBeanDefinitionRegistrar {
        @Override
        public void registerBeanDefinitions(AnnotationMetadata metadata, BeanDefinitionRegistry registry) {
            register(registry, false);
        }
    }
}
