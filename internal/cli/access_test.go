//go:build linux || darwin

package cli

import (
	"context"
	"reflect"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

func TestAnotherBatonGetsTheSameLogin(t *testing.T) {
	run := func(flags ...string) (settings storeurl.Settings, env []string, err error) {
		app := root()
		app.Command("doctor").Action = func(_ context.Context, c *cli.Command) (err error) {
			settings, err = storeSettings(c)
			env = storeVariables(c, settings)
			return err
		}
		err = app.Run(t.Context(), append([]string{"baton", "doctor"}, flags...))
		return settings, env, err
	}
	_, env, err := run("--store=zk://zk", "--sasl=kerberos", "--keytab=file", "--principal=a", "--server-principal=zk", "--acl=x509:CN=a,O=b", "--acl=sasl:a")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	want := storeurl.Settings{
		URL: "zk://zk", ACL: []string{"x509:CN=a,O=b,sasl:a"},
		SASL: storeurl.SASL{Mechanism: "kerberos", Keytab: "file", Principal: "a", ServerPrincipal: "zk"},
	}
	if got, _, err := run(); err != nil || !reflect.DeepEqual(got, want) || !got.HasSecret() {
		t.Errorf("the settings are %+v, with %v", got, err)
	}
	for _, name := range []string{"BATON_ACL", "BATON_KEYTAB", "BATON_SASL"} {
		t.Setenv(name, "")
		if _, _, err := run(); err == nil || !strings.Contains(err.Error(), strings.ToLower(name[len("BATON_"):])) {
			t.Errorf("an empty %s gave %v", name, err)
		}
	}
}
