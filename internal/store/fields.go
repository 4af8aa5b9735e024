package store

import "fmt"

// WithFields returns a record's bytes with more fields, given as JSON without the braces.
func WithFields(record Blob, fields string) []byte {
	data := record.Bytes()
	return fmt.Appendf(nil, "%s,%s}", data[:len(data)-1], fields)
}
