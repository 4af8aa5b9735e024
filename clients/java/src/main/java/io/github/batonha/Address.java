package io.github.batonha;

import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Where the sidecar listens. */
final class Address {
    private static final Pattern FORM = Pattern.compile("(?:http://)?(\\[[\\w:.%-]+]|[\\w.-]*):(\\d{1,5})/?");
    private static final String FIX = "set BATON_SIDECAR, or the property baton.sidecar, to the sidecar's --sidecar "
            + "address, such as 127.0.0.1:8009, or to \"none\" to run with no sidecar";

    private final String host;
    final int port;

    private Address(String host, int port) {
        this.host = host;
        this.port = port;
    }

    /** Returns null for "none". */
    static Address parse(String setting) {
        String text = setting == null ? "" : setting.strip();
        if (text.equals("none")) {
            return null;
        }
        if (text.isEmpty()) {
            throw new SidecarException("the sidecar's address is not set: " + FIX);
        }
        Matcher parts = FORM.matcher(text);
        int port = parts.matches() ? Integer.parseInt(parts.group(2)) : 0;
        if (port < 1 || port > 65535) {
            // A URL that was put here by mistake may hold a password.
            String shown = text.contains("@") ? "" : " " + Json.quote(text);
            throw new SidecarException("the sidecar's address" + shown + " is not HOST:PORT: " + FIX);
        }
        String host = parts.group(1);
        return new Address(host.isEmpty() || host.equals("0.0.0.0") ? "127.0.0.1" : host, port);
    }

    InetAddress[] resolve() throws UnknownHostException {
        if (host.equals("[::]")) {
            return new InetAddress[] {InetAddress.getByName("127.0.0.1"), InetAddress.getByName("::1")};
        }
        return InetAddress.getAllByName(host);
    }

    @Override
    public String toString() {
        return host + ":" + port;
    }
}
