package podlabel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
)

// The values of the label.
const (
	starting = "starting"
	active   = "active"
)

// watchLimit ends a watch that a proxy has left silent.
const watchLimit = 5 * time.Minute

const nameAdvice = "set POD_NAME to the pod's metadata.name, and check the namespace, which is that of kubectl's context if there is a kubeconfig"

var errNoPod = errors.New("there is no pod")

type metadata struct {
	Name, UID, ResourceVersion string
	Labels, Annotations        map[string]string
}

type pod struct{ Metadata metadata }

type podList struct {
	Metadata metadata
	Items    []pod
}

// pods makes the requests for one group's label.
type pods struct {
	client          *kubeclient.Client
	namespace, name string
	// uid tells this pod from a later one of its name, as a StatefulSet makes.
	uid string
	// annotation has the token of the term that wrote the label, so that each claim changes the pod.
	label, annotation string
}

func permanent(err error) bool {
	return errors.Is(err, store.ErrRefused) || errors.Is(err, errNoPod) || errors.Is(err, errNotHeld)
}

func (p *pods) isOwn(found pod) bool { return found.Metadata.UID == p.uid }

func (p *pods) has(found pod) bool {
	_, ok := found.Metadata.Labels[p.label]
	return ok
}

func (p *pods) token(found pod) int64 {
	token, _ := strconv.ParseInt(found.Metadata.Annotations[p.annotation], 10, 64)
	return token
}

func (p *pods) request(verb kubeclient.Verb, query url.Values) kubeclient.Request {
	return kubeclient.Request{Verb: verb, Resource: kubeclient.Pods, Namespace: p.namespace, Query: query, MetadataOnly: true}
}

// labelled names no resourceVersion, and so gets a list that is up to date.
func (p *pods) labelled(ctx context.Context) (list podList, err error) {
	_, err = p.client.Do(ctx, p.request(kubeclient.List, url.Values{"labelSelector": {p.label}}), &list)
	return list, err
}

// own lists, which spares the Role the verb get.
func (p *pods) own(ctx context.Context) (pod, error) {
	var list podList
	if _, err := p.client.Do(ctx, p.request(kubeclient.List, url.Values{"fieldSelector": {"metadata.name=" + p.name}}), &list); err != nil {
		return pod{}, err
	}
	if len(list.Items) == 0 || p.uid != "" && !p.isOwn(list.Items[0]) {
		return pod{}, fmt.Errorf("%w %s in the namespace %s", errNoPod, p.name, p.namespace)
	}
	return list.Items[0], nil
}

// probe learns the pod's UID, and tries each verb without changing anything.
func (p *pods) probe(ctx context.Context) error {
	own, err := p.own(ctx)
	if errors.Is(err, errNoPod) {
		return fmt.Errorf("%w; %s", err, nameAdvice)
	} else if err != nil {
		return err
	}
	p.uid = own.Metadata.UID
	// An admission policy sees a dry run too.
	if err := p.patch(ctx, own, active, "1", url.Values{"dryRun": {"All"}}); err != nil {
		return err
	}
	stream, err := p.client.Watch(ctx, p.request(kubeclient.Watch, url.Values{"labelSelector": {p.label}}))
	if err == nil {
		stream.Close()
	}
	return err
}

func (p *pods) mark(ctx context.Context, as pod, value string, token int64) error {
	return p.patch(ctx, as, value, strconv.FormatInt(token, 10), nil)
}

func (p *pods) unlabel(ctx context.Context, as pod) error {
	if err := p.patch(ctx, as, nil, nil, nil); !kubeclient.IsNotFound(err) {
		return err
	}
	return nil
}

// patch fails unless the pod is still as it was read. A value of nil removes its key.
func (p *pods) patch(ctx context.Context, as pod, label, annotation any, query url.Values) error {
	request := p.request(kubeclient.Patch, query)
	request.Name, request.Body = as.Metadata.Name, map[string]any{"metadata": map[string]any{
		"resourceVersion": as.Metadata.ResourceVersion,
		"labels":          map[string]any{p.label: label},
		"annotations":     map[string]any{p.annotation: annotation},
	}}
	_, err := p.client.Do(ctx, request, nil)
	return err
}

// awaitChange returns once a pod with the label may have changed since a resourceVersion.
func (p *pods) awaitChange(ctx context.Context, version string) error {
	limited, cancel := context.WithTimeout(ctx, watchLimit)
	defer cancel()
	stream, err := p.client.Watch(limited, p.request(kubeclient.Watch, url.Values{"labelSelector": {p.label}, "resourceVersion": {version}}))
	if err == nil {
		defer stream.Close()
	}
	for kind := kubeclient.Bookmark; kind == kubeclient.Bookmark && err == nil; {
		kind, err = stream.Next(new(pod))
	}
	if limited.Err() != nil || errors.Is(err, io.EOF) || kubeclient.Code(err) == http.StatusGone {
		return ctx.Err()
	}
	return err
}
