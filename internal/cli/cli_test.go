//go:build linux || darwin

package cli

import "testing"

func TestPasswordsAreMaskedAndPrincipalsAreNot(t *testing.T) {
	for text, want := range map[string]string{
		"add sasl:billing/host1@BATON.TEST":             "add sasl:billing/host1@BATON.TEST",
		`lock out ["sasl:a@R" "x509:EMAIL=a@b.test"]`:   `lock out ["sasl:a@R" "x509:EMAIL=a@b.test"]`,
		"to kubernetes://a?context=b&kubeconfig=c; use": "to kubernetes://a?context=b&kubeconfig=c; use",
		"open zk://sasl:hunter2@a":                      "open zk://***a",
		"add sasl:a@R to user:hunter2@a":                "add sasl:a@R to ***a",
	} {
		if got := maskCredentials(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
