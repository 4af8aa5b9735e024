package mysql

import "testing"

// The test servers are older than MariaDB 12, which answers in words.
func TestEachFormOfReadOnlyIsUnderstood(t *testing.T) {
	for value, writable := range map[string]bool{"0": true, "OFF": true, "1": false, "ON": false, "NO_LOCK": false, "NO_LOCK_NO_ADMIN": false} {
		if err := (facts{"read_only": value}).standby("db"); (err == nil) != writable {
			t.Errorf("read_only = %s gave %v", value, err)
		}
	}
}
