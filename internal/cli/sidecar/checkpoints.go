package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/fence"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/memberhttp"
)

// storeTimeout is within the server's limit on an answer.
const storeTimeout = 8 * time.Second

func (a *API) checkpoint(w http.ResponseWriter, r *http.Request) {
	key, header, term := r.PathValue("key"), r.Header.Get(fence.TokenHeader), a.member.Term()
	token, badToken := strconv.ParseInt(header, 10, 64)
	reading := r.Method != http.MethodPut && r.Method != http.MethodDelete
	value, unread := io.ReadAll(http.MaxBytesReader(w, r.Body, format.MaxCheckpoint))
	switch badKey := format.ValidateKey("key", key); {
	case badKey != nil:
		memberhttp.WriteError(w, http.StatusBadRequest, badKey.Error())
		return
	case unread != nil:
		memberhttp.WriteError(w, http.StatusBadRequest, fmt.Sprintf("the value was cut short, or has more than %d bytes; keep it within that, or store it elsewhere and set its address", format.MaxCheckpoint))
		return
	case header == "" && reading:
	case badToken != nil:
		memberhttp.WriteError(w, http.StatusBadRequest, "the header "+fence.TokenHeader+" has no token; send that of a hold")
		return
	case term == nil || term.Token() != token:
		memberhttp.WriteError(w, http.StatusConflict, fmt.Sprintf("%d is not the token of a present term of this member", token))
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), storeTimeout)
	defer cancel()
	// A read that times out would end the request's context before the store's time is up.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	var err error
	switch {
	case header == "":
		value, err = a.member.Group().Get(ctx, key)
	case reading:
		value, err = term.Get(ctx, key)
	case r.Method == http.MethodPut:
		err = term.Set(ctx, key, value)
	default:
		err = term.Delete(ctx, key)
	}
	switch {
	case errors.Is(err, baton.ErrNoValue):
		memberhttp.WriteError(w, http.StatusNotFound, err.Error())
	case errors.Is(err, baton.ErrTermLost):
		memberhttp.WriteError(w, http.StatusConflict, err.Error())
	case err != nil && ctx.Err() != nil:
		memberhttp.WriteError(w, http.StatusServiceUnavailable, "the store did not answer in time, and a write may or may not have been made; see the sidecar's log")
	case err != nil:
		memberhttp.WriteError(w, http.StatusInternalServerError, err.Error())
	case reading:
		w.Header().Set("Content-Length", strconv.Itoa(len(value)))
		memberhttp.WriteHeader(w, http.StatusOK, "application/octet-stream")
		_, _ = w.Write(value) // A caller that has gone needs no answer.
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}
