package schedule

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // A container may have no zone files.
)

// LoadZone finds a zone by a name that means the same on every host.
func LoadZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" || name == "" {
		return nil, fmt.Errorf("there is no time zone %.80q; write a name such as UTC or America/New_York, with its capitals", name)
	}
	return zone, nil
}

// hostZone returns the local zone under its real name, if it can find that.
var hostZone = sync.OnceValue(func() *time.Location {
	name, set := os.LookupEnv("TZ")
	if !set {
		name, _ = os.Readlink("/etc/localtime")
	}
	if _, short, found := strings.Cut(name, "zoneinfo/"); found {
		name = short
	}
	if zone, err := LoadZone(strings.TrimPrefix(name, ":")); err == nil {
		return zone
	}
	if offsets(time.Local) == offsets(time.UTC) {
		return time.UTC
	}
	return time.Local
})

// ZoneName is the same for zones that agree, even for a host's that has no name.
func ZoneName(zone *time.Location) string {
	switch name := zone.String(); {
	case zone == time.Local:
		return "Local " + offsets(zone)
	case name == "Etc/UTC":
		return "UTC"
	default:
		return name
	}
}

func offsets(zone *time.Location) string {
	winter := time.Date(2026, 1, 1, 0, 0, 0, 0, zone)
	return winter.Format("-0700") + winter.AddDate(0, 6, 0).Format("/-0700")
}
