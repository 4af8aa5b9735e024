package kubeclient

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

var namespaceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// URL is what follows "kubernetes://". Any of its fields may be empty.
type URL struct{ Namespace, Kubeconfig, Context string }

// ParseURL reads NAMESPACE?kubeconfig=PATH&context=NAME.
func ParseURL(text string) (URL, error) {
	const example = "write it as kubernetes://namespace, or as kubernetes:// for the pod's own"
	// A context's name often has an '@', which Split would take for the end of a password.
	place, query, _ := strings.Cut(text, "?")
	if place = strings.TrimSuffix(place, "/"); strings.ContainsAny(place, "@:/.,") {
		return URL{}, errors.New("it names more than a namespace; the server and the credentials come from the pod or a kubeconfig, so " + example)
	} else if len(place) > 63 || place != "" && !namespaceName.MatchString(place) {
		return URL{}, fmt.Errorf("%.80q is not a namespace's name, which has up to 63 of a-z, 0-9 and '-'; %s", place, example)
	}
	parts, err := storeurl.Split("?" + strings.ReplaceAll(query, "@", "%40"))
	if err := cmp.Or(err, parts.AllowOptions("context", "kubeconfig")); err != nil {
		return URL{}, err
	}
	return URL{Namespace: place, Kubeconfig: parts.Options.Get("kubeconfig"), Context: parts.Options.Get("context")}, nil
}
