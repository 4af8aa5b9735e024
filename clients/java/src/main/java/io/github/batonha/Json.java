package io.github.batonha;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;

/** Reads one JSON object, and writes flat ones. The JDK has no parser. */
final class Json {
    private final Map<?, ?> fields;

    private Json(Object fields) {
        this.fields = fields instanceof Map ? (Map<?, ?>) fields : Map.of();
    }

    static Json parse(String text) {
        try {
            return new Json(new Parser(text).value());
        } catch (IndexOutOfBoundsException | IllegalArgumentException e) {
            throw new SidecarException("the sidecar sent something that is not JSON: " + quote(text));
        }
    }

    /** Returns a field, or "" if it is missing. */
    String text(String name) {
        return fields.get(name) instanceof String ? (String) fields.get(name) : "";
    }

    /** Returns a field, or 0 if it is missing. */
    long number(String name) {
        return fields.get(name) instanceof Number ? ((Number) fields.get(name)).longValue() : 0;
    }

    /** Returns a field, or an empty object if it is missing. */
    Json object(String name) {
        return new Json(fields.get(name));
    }

    static String write(Map<String, ?> fields) {
        StringJoiner json = new StringJoiner(",", "{", "}");
        fields.forEach((name, value) -> json.add(quote(name) + ":" + (value instanceof String ? quote((String) value) : value)));
        return json.toString();
    }

    static String quote(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            if (c < ' ') {
                json.append(String.format("\\u%04x", (int) c));
            } else {
                json.append(c == '"' || c == '\\' ? "\\" : "").append(c);
            }
        }
        return json.append('"').toString();
    }

    private static final class Parser {
        private final String text;
        private int at;

        Parser(String text) {
            this.text = text;
        }

        Object value() {
            if (take('{')) {
                Map<String, Object> object = new HashMap<>();
                while (more('}', object.isEmpty())) {
                    String name = string();
                    expect(':');
                    object.put(name, value());
                }
                return object;
            }
            if (take('[')) {
                List<Object> array = new ArrayList<>();
                while (more(']', array.isEmpty())) {
                    array.add(value());
                }
                return array;
            }
            return text.charAt(at) == '"' ? string() : word();
        }

        private boolean more(char end, boolean first) {
            if (take(end)) {
                return false;
            }
            if (!first) {
                expect(',');
            }
            return true;
        }

        private Object word() {
            int start = at;
            while (",]} \t\r\n".indexOf(text.charAt(at)) < 0) {
                at++;
            }
            String word = text.substring(start, at);
            if (word.equals("null")) {
                return null;
            }
            if (word.equals("true") || word.equals("false")) {
                return Boolean.valueOf(word);
            }
            try {
                // A double would round a large token.
                return Long.valueOf(word);
            } catch (NumberFormatException e) {
                return Double.valueOf(word);
            }
        }

        private String string() {
            expect('"');
            StringBuilder string = new StringBuilder();
            for (char c = text.charAt(at++); c != '"'; c = text.charAt(at++)) {
                if (c != '\\') {
                    string.append(c);
                } else if (text.charAt(at) == 'u') {
                    string.append((char) Integer.parseInt(text, at + 1, at + 5, 16));
                    at += 5;
                } else {
                    string.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(text.charAt(at++))));
                }
            }
            return string.toString();
        }

        private boolean take(char c) {
            while (text.charAt(at) <= ' ') {
                at++;
            }
            if (text.charAt(at) != c) {
                return false;
            }
            at++;
            return true;
        }

        private void expect(char c) {
            if (!take(c)) {
                throw new IllegalArgumentException();
            }
        }
    }
}
