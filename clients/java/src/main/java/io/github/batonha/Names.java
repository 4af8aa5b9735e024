package io.github.batonha;

import java.util.regex.Pattern;

/** The rule for the names of jobs and checkpoints, which also keeps them safe in a request's path. */
final class Names {
    private static final Pattern VALID = Pattern.compile("\\w[\\w.-]{0,99}");

    private Names() {}

    static String check(String what, String name) {
        if (!VALID.matcher(name).matches()) {
            throw new IllegalArgumentException(Json.quote(name) + " is not a " + what
                    + ": use up to 100 letters, digits, '_', '-' and '.', the last two not at the start");
        }
        return name;
    }
}
