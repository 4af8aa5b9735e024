/** What the client's packages share. It is not API, and may change in any release. */
package io.github.batonha.internal;
