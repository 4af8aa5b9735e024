package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
)

const examineTimeout = 10 * time.Second

func (d *driver) Examine(ctx context.Context, _ time.Duration) (diagnosis store.Diagnosis) {
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()
	missing, err := d.missingPermissions(ctx)
	if err != nil && kubeclient.Code(err) != http.StatusForbidden {
		return store.Diagnosis{Failure: err}
	} else if err != nil {
		diagnosis.Miss("the account's permissions, because it may not create selfsubjectaccessreviews")
	}
	diagnosis.Servers = []store.Server{{Address: d.records.Server(), Role: "API server"}}
	if len(missing) > 0 {
		diagnosis.Failure = fmt.Errorf("no permission to %s in the namespace %s; add that to the account's Role", strings.Join(missing, ", or to "), d.namespace)
		return diagnosis
	}
	diagnosis.Miss("the API server's etcd, and how many of its members may fail")

	name := derivedName(doctorKind, rand.Text())
	write := request{Verb: kubeclient.Create, Resource: kubeclient.Leases}
	diagnosis.TimeWrites(ctx, func() error {
		write.Body = fields{"metadata": fields{"name": name, "labels": fields{kindLabel: doctorKind}}, "spec": fields{"renewTime": d.now().Format(microTime)}}
		_, err := d.do(ctx, write, nil)
		write.Verb, write.Name = kubeclient.Patch, name
		return err
	})
	// The Lease must go even if the time is up.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), examineTimeout)
	defer cancel()
	_, err = d.do(ctx, request{Verb: kubeclient.Delete, Resource: kubeclient.Leases, Name: name}, nil)
	diagnosis.Failure = cmp.Or(diagnosis.Failure, unlessChanged(err))
	return diagnosis
}

// missingPermissions asks about every verb that a member needs, some of them only at a takeover.
func (d *driver) missingPermissions(ctx context.Context) (missing []string, err error) {
	reviews := kubeclient.Resource{Group: "authorization.k8s.io", Name: "selfsubjectaccessreviews"}
	for _, resource := range []kubeclient.Resource{kubeclient.Leases, kubeclient.ConfigMaps} {
		verbs := []kubeclient.Verb{kubeclient.Get, kubeclient.List, kubeclient.Create, kubeclient.Patch, kubeclient.Delete}
		if resource == kubeclient.Leases {
			verbs = append(verbs, kubeclient.Watch)
		}
		for _, verb := range verbs {
			var review struct{ Status struct{ Allowed bool } }
			asked := fields{"namespace": d.namespace, "verb": verb, "group": resource.Group, "resource": resource.Name}
			body := fields{"spec": fields{"resourceAttributes": asked}}
			if _, err := d.others.Do(ctx, request{Verb: kubeclient.Create, Resource: reviews, Body: body}, &review); err != nil {
				return nil, err
			} else if !review.Status.Allowed {
				missing = append(missing, fmt.Sprint(verb, " ", resource))
			}
		}
	}
	return missing, nil
}
