package kubeclient

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// StatusError is an answer other than success. It matches store.ErrRefused if trying again is useless.
type StatusError struct {
	Code int
	// Reason is empty unless the API server itself has answered, and not a proxy before it.
	Reason, Message string
	request         string
	noNamespace     bool
	// starting marks a 403 from a server that does not say that it is ready.
	starting bool
}

func newStatusError(request Request, code int, body []byte) *StatusError {
	var status struct {
		Kind, Reason, Message string
		Code                  int
		Details               struct{ Kind string }
	}
	e := &StatusError{Code: code, request: request.String()}
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" {
		e.Code, e.Reason, e.Message = cmp.Or(code, status.Code), status.Reason, format.Line(status.Message)
		e.noNamespace = e.Code == http.StatusNotFound && status.Details.Kind == "namespaces"
	} else if bytes.Contains(body, []byte("HTTP request to an HTTPS server")) {
		e.Message = "the server needs TLS; begin its address in the kubeconfig with https://"
	}
	return e
}

func (e *StatusError) Error() string {
	message := cmp.Or(e.Message, fmt.Sprint(e.Code, " ", http.StatusText(e.Code)))
	switch {
	case e.starting:
		return fmt.Sprintf("%s: the API server is not ready, or the account may not ask; it has said: %s", e.request, message)
	case e.Code == http.StatusUnauthorized:
		return "the API server has refused the credentials; renew them, or check the service account's token"
	case e.Code == http.StatusForbidden && strings.Contains(message, " cannot "):
		// A quota and an admission policy answer 403 too.
		return fmt.Sprintf("no permission to %s; add that verb and resource to the account's Role (%s)", e.request, message)
	case e.Code == http.StatusTooManyRequests:
		return fmt.Sprintf("%s: the API server has asked for fewer requests", e.request)
	case e.noNamespace:
		return fmt.Sprintf("%s: there is no such namespace; create it, or name another", e.request)
	}
	return fmt.Sprintf("%s: %s", e.request, message)
}

// Is matches store.ErrRefused.
func (e *StatusError) Is(target error) bool {
	switch e.Code {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return target == store.ErrRefused && !e.starting
	}
	return target == store.ErrRefused && e.noNamespace
}

// IsNotFound reports whether the API server has said that the object does not exist.
func IsNotFound(err error) bool {
	e, ok := errors.AsType[*StatusError](err)
	return ok && e.Reason == "NotFound" && !e.noNamespace
}

// IsConflict reports whether a write was refused because the object has changed or, for Create, exists.
func IsConflict(err error) bool {
	e, ok := errors.AsType[*StatusError](err)
	return ok && (e.Reason == "Conflict" || e.Reason == "AlreadyExists")
}

// Code returns the HTTP status of an error, or zero if no answer came.
func Code(err error) int {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Code
	}
	return 0
}
