//go:build linux || darwin

// Package secrets keeps this process's passwords from other processes.
package secrets

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

// AuthVariable has no flag, because every user of a host can read its arguments.
const AuthVariable = "BATON_AUTH"

const storeVariable = "BATON_STORE"

var (
	// storeFlag's value needs no scheme, and may have a space in its password.
	storeFlag = regexp.MustCompile(`^--?store(=|$)`)
	anyURL    = regexp.MustCompile(`[\w+.-]+://\S+`)
)

// Redact blanks the passwords in the arguments and variables that the kernel shows
// for this process. os.Args and os.Environ keep them. Call it first in main.
func Redact() {
	// os.Args points into the kernel's copy, where the variables follow the arguments end to end.
	next := unsafe.StringData(os.Args[0])
	take := func() []byte {
		length := 0
		for *(*byte)(unsafe.Add(unsafe.Pointer(next), length)) != 0 {
			length++
		}
		shown := unsafe.Slice(next, length)
		next = (*byte)(unsafe.Add(unsafe.Pointer(next), length+1))
		return shown
	}
	for i, arg := range os.Args {
		os.Args[i] = strings.Clone(arg)
	}
	for i, arg := range os.Args {
		shown := take()
		if string(shown) != arg {
			return
		}
		overwrite(shown, publicArgument(os.Args[max(i-1, 0)], arg))
	}
	// Go drops a repeated variable, so counting would stop short.
	pending := slices.DeleteFunc(os.Environ(), func(entry string) bool { return publicVariable(entry) == entry })
	for len(pending) > 0 {
		shown := take()
		if string(shown) == pending[0] {
			pending = pending[1:]
		}
		overwrite(shown, publicVariable(string(shown)))
	}
}

// overwrite pads with spaces, so that the strings keep their number and their places.
func overwrite(shown []byte, public string) {
	if string(shown) != public {
		copy(shown, public+strings.Repeat(" ", len(shown)))
	}
}

func publicArgument(previous, arg string) string {
	if previous == "--store" || previous == "-store" {
		return storeurl.WithoutSecrets(arg)
	}
	if flag := storeFlag.FindString(arg); flag != "" {
		return flag + storeurl.WithoutSecrets(arg[len(flag):])
	}
	return anyURL.ReplaceAllStringFunc(arg, storeurl.WithoutSecrets)
}

func publicVariable(entry string) string {
	if strings.HasPrefix(entry, AuthVariable+"=") {
		return AuthVariable + "="
	}
	if url, ok := strings.CutPrefix(entry, storeVariable+"="); ok {
		return storeVariable + "=" + storeurl.WithoutSecrets(url)
	}
	return entry
}
