package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// formatVersion is the only version that this release reads and writes.
const formatVersion = 1

// ErrUnreadable marks stored data that is damaged or of an unknown format.
var ErrUnreadable = errors.New("unreadable")

// ErrUnknownFormat marks unreadable data that is not damaged, but of another release.
var ErrUnknownFormat = errors.New("unknown format version")

// prefix is how all that Encode writes begins.
var prefix = fmt.Appendf(nil, `{"version":%d,`, formatVersion)

// Encode turns a struct into a JSON object that starts with the format version.
func Encode(value any) []byte {
	fields, err := json.Marshal(value)
	if err != nil {
		panic("baton: encode stored data: " + err.Error())
	}
	return slices.Concat(prefix, fields[1:])
}

// Decode reads what Encode wrote. Its errors name place, and are ErrUnreadable.
func Decode(place string, data []byte, value interface{ Validate() error }) error {
	// The version comes first, because another format may type its fields otherwise.
	if err := checkVersion(data); errors.As(err, new(*SealedError)) {
		return err
	} else if err != nil {
		return Unreadable(place, err)
	}
	if err := json.Unmarshal(data, value); err != nil {
		return Unreadable(place, err)
	}
	if err := value.Validate(); err != nil {
		return Unreadable(place, err)
	}
	return nil
}

func checkVersion(data []byte) error {
	// This saves parsing nearly everything twice.
	if bytes.HasPrefix(data, prefix) {
		return nil
	}
	var header struct {
		Version *int `json:"version"`
	}
	if err := json.Unmarshal(data, &header); err != nil || header.Version == nil {
		return errors.New("it is not a JSON object with a format version")
	}
	if sealed := decodeSeal(data); *header.Version == sealVersion && sealed != nil {
		return sealed
	}
	if *header.Version != formatVersion {
		return fmt.Errorf("%w %d", ErrUnknownFormat, *header.Version)
	}
	return nil
}

// StoredRecord is a record with the epoch that its store gave it.
type StoredRecord struct {
	Epoch string `json:"epoch"`
	Record
}

// Validate refuses a record that no store could have written.
func (r StoredRecord) Validate() error {
	// The epoch becomes a path element, as a group's name does.
	if ValidateGroup(r.Epoch) != nil {
		return errors.New("it has no valid epoch")
	}
	return r.Record.Validate()
}

// Unreadable describes stored data that could not be decoded.
func Unreadable(place string, cause error) error {
	fix := "restore it, or delete it and the group will make it anew"
	if errors.Is(cause, ErrUnknownFormat) {
		fix = "use the baton release that wrote it, or a later one"
	}
	return fmt.Errorf("%s is %w: %w; %s", place, ErrUnreadable, cause, fix)
}
