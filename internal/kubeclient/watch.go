package kubeclient

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/url"
)

// The types of event.
const (
	Added    = "ADDED"
	Modified = "MODIFIED"
	Deleted  = "DELETED"
	// Bookmark has only a resourceVersion, from which a watch can go on.
	Bookmark = "BOOKMARK"
)

// Stream is an open watch.
type Stream struct {
	request Request
	body    io.ReadCloser
	decoder *json.Decoder
}

// Watch begins a watch, which lasts until ctx is done, the server ends it, or it is closed.
func (c *Client) Watch(ctx context.Context, request Request) (*Stream, error) {
	query := url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}}
	maps.Copy(query, request.Query)
	request.Verb, request.Query = Watch, query
	response, _, err := c.send(ctx, request) //nolint:bodyclose // Close does.
	if err != nil {
		return nil, err
	}
	return &Stream{request, response.Body, json.NewDecoder(response.Body)}, nil
}

// Next waits for an event, decodes its object, and returns its type. It fails with io.EOF if
// the server has ended the watch in good order, and with the Code 410 if events have been missed.
func (s *Stream) Next(object any) (string, error) {
	var event struct {
		Type   string
		Object json.RawMessage
	}
	if err := s.decoder.Decode(&event); err != nil {
		return "", err
	}
	if event.Type == "ERROR" {
		return "", newStatusError(s.request, 0, event.Object)
	}
	return event.Type, json.Unmarshal(event.Object, object)
}

// Close ends the watch.
func (s *Stream) Close() { _ = s.body.Close() }
