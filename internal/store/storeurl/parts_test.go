package storeurl

import "testing"

func TestWithoutSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"u:p@ss@a:2181/x":                          "a:2181/x",
		"\ufeff zk://u:p@a:1,b:2/x":                "\ufeff zk://a:1,b:2/x",
		"redis://:p@a:1?prefix=x":                  "redis://a:1?prefix=x",
		"redis+sentinel://a/m?sentinel_password=p": "redis+sentinel://a/m",
		"postgres://u@a:1/db?password=p&sslmode=verify-full&sslpassword=p": "postgres://u@a:1/db?sslmode=verify-full",
		"postgres://u@a:1/db": "postgres://u@a:1/db",
		"file:///a:b@c":       "file:///a:b@c",
	} {
		if got := WithoutSecrets(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
