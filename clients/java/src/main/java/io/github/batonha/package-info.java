/** Active/standby failover through baton's sidecar. Start at {@link io.github.batonha.Sidecar}. */
package io.github.batonha;
