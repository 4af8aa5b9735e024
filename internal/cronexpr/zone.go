package cronexpr

import (
	"fmt"
	"os"
	"regexp"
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

// posixUTC matches a POSIX rule for UTC, such as UTC0.
var posixUTC = regexp.MustCompile(`^[A-Za-z]{3,}[+-]?0+(:0+){0,2}$`)

// hostZone returns the local zone under its real name, if it can find that. It fails
// for a TZ that Go cannot read, and silently takes for UTC.
var hostZone = sync.OnceValues(func() (*time.Location, error) {
	given, set := os.LookupEnv("TZ")
	name := strings.TrimPrefix(strings.TrimSpace(given), ":")
	if !set {
		name, _ = os.Readlink("/etc/localtime")
	} else if name == "" || posixUTC.MatchString(name) {
		return time.UTC, nil
	}
	if _, short, found := strings.Cut(name, "zoneinfo/"); found {
		name = short
	}
	switch zone, err := LoadZone(name); {
	case err == nil:
		return zone, nil
	case set && !isZoneFile(strings.TrimPrefix(given, ":")):
		return nil, fmt.Errorf("TZ is %.80q, which is not the name of a time zone or its file; set it to a name such as UTC or Asia/Tokyo, or give the job a zone", given)
	case offsets(time.Local) == offsets(time.UTC):
		return time.UTC, nil
	}
	return time.Local, nil
})

// isZoneFile reports whether Go has read the local zone from path.
func isZoneFile(path string) bool {
	if !strings.HasPrefix(path, "/") {
		_, err := time.LoadLocation(path)
		return path == "localtime" && err == nil
	}
	data, err := os.ReadFile(path)
	if err == nil {
		_, err = time.LoadLocationFromTZData(path, data)
	}
	return err == nil
}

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
