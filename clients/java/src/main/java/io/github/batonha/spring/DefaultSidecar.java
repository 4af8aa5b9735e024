package io.github.batonha.spring;

import io.github.batonha.Sidecar;
import org.springframework.beans.factory.BeanFactoryUtils;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.beans.factory.support.RootBeanDefinition;
import org.springframework.context.EnvironmentAware;
import org.springframework.core.env.Environment;

/** Defines a Sidecar bean if, once all definitions are known, the service has none. */
final class DefaultSidecar implements BeanFactoryPostProcessor, EnvironmentAware {
    static final String NAME = "batonSidecar";

    private Environment environment;

    @Override
    public void setEnvironment(Environment environment) {
        this.environment = environment;
    }

    @Override
    public void postProcessBeanFactory(ConfigurableListableBeanFactory beans) {
        if (BeanFactoryUtils.beanNamesForTypeIncludingAncestors(beans, Sidecar.class, true, false).length > 0) {
            return;
        }
        RootBeanDefinition definition = new RootBeanDefinition(Sidecar.class);
        // Spring finds BATON_SIDECAR under this name too.
        definition.getConstructorArgumentValues().addIndexedArgumentValue(0, environment.getProperty("baton.sidecar", ""));
        definition.setLazyInit(true);
        ((BeanDefinitionRegistry) beans).registerBeanDefinition(NAME, definition);
    }
}
