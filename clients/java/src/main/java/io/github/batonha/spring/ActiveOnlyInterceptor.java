package io.github.batonha.spring;

import io.github.batonha.Hold;
import io.github.batonha.Sidecar;
import io.github.batonha.StandbyException;
import java.util.concurrent.CompletionStage;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;

/** Calls a method under a hold. */
final class ActiveOnlyInterceptor implements MethodInterceptor {
    /** A bean that a post-processor asks for too early is itself left unprocessed, so this waits for the first call. */
    private final Supplier<Sidecar> lookup;
    private volatile Sidecar sidecar;

    ActiveOnlyInterceptor(Supplier<Sidecar> lookup) {
        this.lookup = lookup;
    }

    @Override
    public Object invoke(MethodInvocation call) throws Throwable {
        if (sidecar == null) {
            sidecar = lookup.get();
        }
        Hold hold;
        try {
            hold = sidecar.hold();
        } catch (StandbyException e) {
            if (call.getMethod().getReturnType() == void.class) {
                return null;
            }
            throw e;
        }
        Object result = null;
        try {
            result = call.proceed();
            return result;
        } finally {
            if (result instanceof CompletionStage) {
                hold.detach();
                ((CompletionStage<?>) result).whenComplete((value, failure) -> hold.close());
            } else {
                hold.close();
            }
        }
    }
}
