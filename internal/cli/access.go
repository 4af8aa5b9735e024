//go:build linux || darwin

package cli

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/support/secrets"
	"github.com/baton-ha/baton/zookeeper"
)

const authVariable = secrets.AuthVariable

// ensembleUsage is the help of --store in a command that works only on ZooKeeper.
const ensembleUsage = "the `URL` of the ensemble: zk://host1,host2/chroot (required)"

func storeFlags(defaultText string) []cli.Flag {
	store := stringFlag("store", "", "the `URL` of the store: zk://a,b,c/chroot, etcd://a,b,c/prefix, kubernetes://namespace, redis://, rediss://, redis+sentinel://, postgres://, mysql://, file:///folder or local")
	if store.DefaultText = defaultText; defaultText == "" {
		store.Usage += " (required)"
	}
	return category("Store",
		stringFlag("config", "", "a YAML `FILE` of settings, which flags and variables override"),
		store,
		stringFlag("auth-file", "", "a `FILE` that holds user:password for the store; or put that text in "+authVariable),
		checkedFlag("sasl", oneOf(storeurl.DigestMD5, storeurl.Kerberos), "", "log in to ZooKeeper with this `MECHANISM`: digest-md5 or kerberos"),
		fallback("the ticket cache", stringFlag("keytab", "", "the `FILE` of this client's Kerberos keys")),
		fallback("the only one in the keytab or the cache", stringFlag("principal", "", "this client's Kerberos `PRINCIPAL`")),
		fallback("zookeeper/_HOST", stringFlag("server-principal", "", "the servers' Kerberos `PRINCIPAL`, where _HOST is each one's name")),
		listFlag("acl", "an `IDENTITY` that new ZooKeeper nodes admit, such as sasl:NAME or x509:SUBJECT; repeat it for every member"),
		boolFlag("tls", "connect over TLS; any other --tls flag implies it"),
		stringFlag("tls-ca", "", "a PEM `FILE` of the CAs to trust instead of the system's"),
		stringFlag("tls-cert", "", "a PEM `FILE` with this client's certificate"),
		stringFlag("tls-key", "", "a PEM `FILE` with this client's key"),
		stringFlag("tls-server-name", "", "the `NAME` to expect in every server's certificate"),
		boolFlag("follow-config", "follow a ZooKeeper ensemble through a reconfig, by the addresses in /zookeeper/config"),
	)
}

// requireStore has no default to fall back on: with a store each, every host would be active.
func requireStore(c *cli.Command) error {
	switch {
	case c.IsSet("store"):
		return nil
	case slices.ContainsFunc(c.Flags, func(flag cli.Flag) bool {
		store, ok := flag.(*cli.StringFlag)
		return ok && store.Usage == ensembleUsage
	}):
		return usagef("no ensemble is named; give --store zk://host1,host2,host3")
	}
	return usagef("no store is set; give --store URL, %s, or store in the config file. For one user of one host, --store local needs no server", variable("store"))
}

func storeSettings(c *cli.Command) (storeurl.Settings, error) {
	if err := requireStore(c); err != nil {
		return storeurl.Settings{}, err
	}
	settings := storeurl.Settings{
		URL: c.String("store"), TLS: c.Bool("tls"), FollowConfig: c.Bool("follow-config"), ServerName: text(c, "tls-server-name"),
		CAFile: text(c, "tls-ca"), CertFile: text(c, "tls-cert"), KeyFile: text(c, "tls-key"), ReadOnly: c.Bool("read-only"),
		SASL: storeurl.SASL{Mechanism: text(c, "sasl"), Keytab: text(c, "keytab"), Principal: text(c, "principal"), ServerPrincipal: text(c, "server-principal")},
		ACL:  c.StringSlice("acl"),
	}
	// A variable that was left empty must not drop a safeguard.
	for _, flag := range []string{"auth-file", "sasl", "keytab", "principal", "server-principal", "acl", "tls", "tls-ca", "tls-cert", "tls-key", "tls-server-name"} {
		value, given := os.LookupEnv(variable(flag))
		if c.IsSet(flag) && (flag != "tls" || c.Bool(flag)) {
			value, given = variableValue(c, flag), true
		}
		if given && strings.TrimSpace(value) == "" {
			return settings, usagef("--%s or %s is empty; give it a value, or unset it", flag, variable(flag))
		}
	}
	source := authVariable
	secret, given := os.LookupEnv(authVariable)
	var err error
	if c.IsSet("auth-file") {
		source, given = text(c, "auth-file"), true
		secret, err = storeurl.ReadText(source)
	}
	if given && err == nil {
		settings.User, settings.Password, err = storeurl.ParseCredentials(secret)
	}
	if err != nil {
		if strings.Contains(source, ":") {
			return settings, usagef("--auth-file must name a file that holds user:password; to give the text itself, use %s", authVariable)
		}
		return settings, usagef("bad credentials in %s: %w", source, err)
	}
	// Only then, since it also keeps the command from writing to /proc/1/fd/1 in a container.
	if settings.HasSecret() {
		return settings, secrets.ProtectMemory()
	}
	return settings, nil
}

// openClient also returns the settings, for whatever else opens the store: --auth-file may be a pipe, which can be read only once.
func openClient(c *cli.Command, log *slog.Logger) (*baton.Client, storeurl.Settings, error) {
	settings, err := storeSettings(c)
	if err != nil {
		return nil, settings, err
	}
	options := []baton.Option{
		baton.WithLogger(log), baton.WithCredentials(settings.User, settings.Password), baton.WithSASL(baton.SASL(settings.SASL)), baton.WithACL(settings.ACL...),
	}
	if config, err := settings.TLSConfig(); err != nil {
		return nil, settings, badUsage(err)
	} else if config != nil {
		options = append(options, baton.WithTLS(config))
	}
	if settings.FollowConfig {
		options = append(options, baton.WithFollowConfig())
	}
	if settings.ReadOnly {
		options = append(options, baton.WithReadOnly())
	}
	client, err := baton.Open(settings.URL, options...)
	return client, settings, badUsage(err)
}

func openEnsemble(settings storeurl.Settings, log *slog.Logger, options ...zookeeper.Option) (*zookeeper.Client, error) {
	options = append(options, zookeeper.WithLogger(log), zookeeper.WithCredentials(settings.User, settings.Password),
		zookeeper.WithSASL(zookeeper.SASL(settings.SASL)), zookeeper.WithACL(settings.ACL...))
	if config, err := settings.TLSConfig(); err != nil {
		return nil, badUsage(err)
	} else if config != nil {
		options = append(options, zookeeper.WithTLS(config))
	}
	if settings.FollowConfig {
		options = append(options, zookeeper.WithFollowConfig())
	}
	if settings.ReadOnly {
		options = append(options, zookeeper.WithReadOnly())
	}
	client, err := zookeeper.Open(settings.URL, options...)
	return client, badUsage(err)
}

// storeVariables returns the environment that gives another baton the same access.
func storeVariables(c *cli.Command, settings storeurl.Settings) []string {
	var env []string
	if settings.Password != "" {
		env = append(env, authVariable+"="+settings.User+":"+settings.Password)
	}
	for _, flag := range storeFlags("") {
		if name := flag.Names()[0]; c.IsSet(name) && name != "config" && name != "auth-file" {
			env = append(env, variable(name)+"="+variableValue(c, name))
		}
	}
	return env
}

// variableValue returns a flag's value as its variable would have it.
func variableValue(c *cli.Command, flag string) string {
	if list, ok := c.Value(flag).([]string); ok {
		return strings.Join(list, ",")
	}
	return fmt.Sprint(c.Value(flag))
}

// publicEnvironment is this process's, without the store's secrets or systemd's notification socket.
func publicEnvironment() []string {
	var env []string
	for _, entry := range os.Environ() {
		switch name, value, _ := strings.Cut(entry, "="); {
		case name == authVariable, name == "NOTIFY_SOCKET":
		case name == variable("store"):
			env = append(env, name+"="+storeurl.WithoutSecrets(value))
		default:
			env = append(env, entry)
		}
	}
	return env
}
