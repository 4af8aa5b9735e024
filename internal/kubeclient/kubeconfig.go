package kubeclient

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

// kubeconfig is a file of kubectl's, or several in a row. The first entry of a name counts.
type kubeconfig struct {
	Current                   string `json:"current-context"`
	Contexts, Clusters, Users []entry
}

// entry has the one field that suits its list.
type entry struct {
	Name    string
	Context struct{ Cluster, User, Namespace string }
	Cluster cluster
	User    user
}

// cluster is also what a plugin may ask to be told.
type cluster struct {
	Server     string `json:"server"`
	ServerName string `json:"tls-server-name,omitempty"`
	Insecure   bool   `json:"insecure-skip-tls-verify,omitempty"`
	CAFile     string `json:"certificate-authority,omitempty"`
	CA         []byte `json:"certificate-authority-data,omitempty"`
	Proxy      string `json:"proxy-url,omitempty"`
	Extensions []struct {
		Name      string
		Extension json.RawMessage
	} `json:"extensions,omitempty"`
	// Config is the extension that is meant for the plugin.
	Config json.RawMessage `json:"config,omitempty"`
}

type user struct {
	Token, TokenFile, Username, Password string

	CertFile     string              `json:"client-certificate"`
	Cert         []byte              `json:"client-certificate-data"`
	KeyFile      string              `json:"client-key"`
	Key          []byte              `json:"client-key-data"`
	As           string              `json:"as"`
	AsUID        string              `json:"as-uid"`
	AsGroups     []string            `json:"as-groups"`
	AsExtra      map[string][]string `json:"as-user-extra"`
	Exec         *execSettings       `json:"exec"`
	AuthProvider *struct{}           `json:"auth-provider"`
}

// selection is what a context names. Its cluster has no server if there is no context.
type selection struct {
	cluster   cluster
	user      user
	namespace string
	// lack says why there is no server, if so, and what to do.
	lack string
}

func readKubeconfigs(explicit, context string) (selection, error) {
	paths := filepath.SplitList(os.Getenv("KUBECONFIG"))
	if explicit != "" {
		paths = []string{explicit}
	} else if home, err := os.UserHomeDir(); len(paths) == 0 && err == nil {
		paths = []string{filepath.Join(home, ".kube", "config")}
	}
	var all kubeconfig
	lack := "there is no kubeconfig at " + cmp.Or(strings.Join(paths, " or "), "~/.kube/config") + ", so set KUBECONFIG"
	for _, path := range paths {
		file, err := readKubeconfig(path)
		if err != nil && (explicit != "" || !errors.Is(err, fs.ErrNotExist)) {
			return selection{}, err
		} else if err == nil {
			lack = path + " has no current-context, so add ?context=NAME to the URL"
		}
		all = kubeconfig{cmp.Or(all.Current, file.Current), append(all.Contexts, file.Contexts...), append(all.Clusters, file.Clusters...), append(all.Users, file.Users...)}
	}
	if context = cmp.Or(context, all.Current); context == "" {
		return selection{lack: lack}, nil
	}
	chosen, contextErr := find("context", all.Contexts, context)
	place, clusterErr := find("cluster", all.Clusters, chosen.Context.Cluster)
	account, userErr := find("user", all.Users, chosen.Context.User)
	if err := cmp.Or(contextErr, clusterErr, userErr); err != nil {
		return selection{}, err
	} else if chosen.Context.Cluster != "" && place.Cluster.Server == "" {
		// Going on would lead to the pod's own cluster.
		return selection{}, fmt.Errorf("the cluster %q has no server", place.Name)
	}
	return selection{place.Cluster, account.User, chosen.Context.Namespace, fmt.Sprintf("the context %q has no cluster, so give it one", context)}, nil
}

func find(what string, entries []entry, name string) (entry, error) {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.Name == name }); i >= 0 {
		return entries[i], nil
	} else if name == "" {
		return entry{}, nil
	}
	return entry{}, fmt.Errorf("the %s %q does not exist", what, name)
}

func readKubeconfig(path string) (file kubeconfig, err error) {
	text, err := storeurl.ReadText(path)
	if err != nil {
		return file, err
	}
	// This is kubectl's own parser, so the two agree on encodings, repeated keys and words such as "yes".
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		// The rest of the error may quote a token.
		var line int
		if _, err := fmt.Sscanf(err.Error(), "yaml: line %d:", &line); err == nil {
			return file, fmt.Errorf("%s is not valid YAML, near line %d", path, line)
		}
		return file, fmt.Errorf("%s is not valid YAML", path)
	} else if err := json.Unmarshal(data, &file); err != nil {
		return kubeconfig{}, fmt.Errorf("%s is not a kubeconfig: %w", path, err)
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	resolve := func(names ...*string) {
		for _, name := range names {
			if *name != "" && !filepath.IsAbs(*name) {
				*name = filepath.Join(folder, *name)
			}
		}
	}
	for i := range file.Clusters {
		resolve(&file.Clusters[i].Cluster.CAFile)
	}
	for i := range file.Users {
		u := &file.Users[i].User
		if resolve(&u.TokenFile, &u.CertFile, &u.KeyFile); u.Exec != nil && strings.ContainsRune(u.Exec.Command, filepath.Separator) {
			resolve(&u.Exec.Command)
		}
	}
	return file, err
}
