package filestore

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

func init() { store.Register(storeurl.File, openFile) }

func openFile(text string, options storeurl.Options) (store.Driver, error) {
	if text == storeurl.Local {
		return openLocal(options)
	}
	parsed, err := url.Parse(text)
	if err != nil || strings.ContainsAny(text, "?#") {
		return nil, errors.New("the file URL is malformed; write '%', '?' and '#' in its path as %25, %3F and %23")
	}
	path := parsed.Path
	if runtime.GOOS == "windows" {
		path = filepath.FromSlash(strings.TrimPrefix(path, "/"))
	}
	// A relative path would name another store in each working directory.
	if parsed.Host != "" && parsed.Host != "localhost" || !filepath.IsAbs(path) {
		return nil, errors.New("the file URL has no absolute path; write it with three slashes, as in file:///var/lib/baton")
	}
	return openFolder(path, options)
}

func openLocal(options storeurl.Options) (store.Driver, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, fmt.Errorf("the local store lives in the home folder, but %w; use file:///folder", err)
		}
		state = filepath.Join(home, ".local", "state")
	}
	return openFolder(filepath.Join(state, "baton"), options)
}

func openFolder(path string, options storeurl.Options) (store.Driver, error) {
	if options.User+options.Password != "" || options.TLS != nil {
		options.Logger.Warn("ignoring credentials and TLS, which a file store does not use")
	}
	return Open(path, options.Logger)
}
