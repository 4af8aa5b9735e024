package format

// Space keeps one user's keys apart from another's.
type Space string

// The spaces.
const (
	StateSpace Space = "state"
	CronSpace  Space = "cron"
	// FenceSpace is written only while the group has a record: on ZooKeeper, its
	// node alone looks like what is left of lost data.
	FenceSpace Space = "fence"
)

// Value is a key's new data, or nil to delete it.
type Value struct {
	Key  string
	Data []byte
}

// Fence names the term that writes. The zero Fence is an operator's, and always holds.
type Fence struct {
	Process string
	Token   int64
}
