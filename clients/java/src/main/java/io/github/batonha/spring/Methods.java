package io.github.batonha.spring;

import java.lang.annotation.Annotation;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Map;
import java.util.concurrent.Flow;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.util.ClassUtils;

/** Finds annotated methods, and refuses those on which an annotation would silently fail. */
final class Methods {
    private Methods() {}

    static <A extends Annotation> Map<Method, A> annotated(Class<?> type, Class<A> annotation) {
        MethodIntrospector.MetadataLookup<A> lookup = method -> AnnotatedElementUtils.findMergedAnnotation(method, annotation);
        return MethodIntrospector.selectMethods(ClassUtils.getUserClass(type), lookup);
    }

    static boolean has(Method method, Class<? extends Annotation> annotation) {
        return AnnotatedElementUtils.findMergedAnnotation(method, annotation) != null;
    }

    static IllegalStateException refusal(Class<? extends Annotation> annotation, Method method, String why) {
        return new IllegalStateException("@" + annotation.getSimpleName() + " cannot apply to "
                + method.getDeclaringClass().getName() + "." + method.getName() + ", because " + why);
    }

    /** Refuses a method whose work would begin only after it has returned, and so after its hold. */
    static void checkNotReactive(Class<? extends Annotation> annotation, Method method) {
        boolean reactive = isPublisher(method.getReturnType());
        for (Class<?> parameter : method.getParameterTypes()) {
            reactive |= parameter.getName().equals("kotlin.coroutines.Continuation");
        }
        if (reactive) {
            throw refusal(annotation, method, "it is reactive, and its work would outlast the hold: make it block");
        }
    }

    private static boolean isPublisher(Class<?> type) {
        boolean found = type.getName().equals("org.reactivestreams.Publisher") || type == Flow.Publisher.class;
        for (Class<?> parent : type.getInterfaces()) {
            found |= isPublisher(parent);
        }
        return found || type.getSuperclass() != null && isPublisher(type.getSuperclass());
    }

    /** Returns the method as one of the interfaces declares it, or null. */
    static Method declaredIn(Class<?>[] interfaces, Method method, Class<?> target) {
        for (Class<?> face : interfaces) {
            for (Method declared : face.getMethods()) {
                if (!Modifier.isStatic(declared.getModifiers())
                        && (declared.equals(method) || AopUtils.getMostSpecificMethod(declared, target).equals(method))) {
                    return declared;
                }
            }
        }
        return null;
    }

    /** Refuses a method that a class proxy cannot override. */
    static void checkOverridable(Class<? extends Annotation> annotation, Method method) {
        int barred = method.getModifiers() & (Modifier.PRIVATE | Modifier.FINAL | Modifier.STATIC);
        if (barred != 0) {
            throw refusal(annotation, method, "a proxy cannot intercept a " + Modifier.toString(barred) + " method: remove that modifier");
        }
    }

    /** Returns the method as the proxy has it, and refuses one that the proxy would not intercept. */
    static Method onProxy(Class<? extends Annotation> annotation, Method method, Object proxy) {
        if (AopUtils.isJdkDynamicProxy(proxy)) {
            Method declared = declaredIn(proxy.getClass().getInterfaces(), method, AopProxyUtils.ultimateTargetClass(proxy));
            if (declared == null) {
                throw refusal(annotation, method, "the bean's proxy has only its interfaces: declare the method in one of "
                        + "them, or set proxyTargetClass");
            }
            return declared;
        }
        checkOverridable(annotation, method);
        Class<?> owner = method.getDeclaringClass();
        boolean samePackage = owner.getPackageName().equals(proxy.getClass().getPackageName())
                && owner.getClassLoader() == proxy.getClass().getClassLoader();
        if ((method.getModifiers() & (Modifier.PUBLIC | Modifier.PROTECTED)) == 0 && !samePackage) {
            throw refusal(annotation, method, "the bean's proxy is in another package: make the method public");
        }
        return method;
    }
}
