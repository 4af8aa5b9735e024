package format

import "strings"

const (
	// JobsKey is the metadata in which a member shows the number of its jobs and their digest, as NUMBER:DIGEST.
	JobsKey = "baton.cron"
	// JobsUnknown stands there while the member waits to be told its jobs.
	JobsUnknown = "unknown"
)

// ShowsJobs reports whether a member's metadata says that it has any.
func ShowsJobs(metadata map[string]string) bool {
	number, _, known := strings.Cut(metadata[JobsKey], ":")
	return known && number != "0"
}
