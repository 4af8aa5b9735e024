package cronexpr

import (
	"crypto/sha256"
	"fmt"
	"sort"
	"time"
)

const (
	lastYear = 2199
	day      = 24 * time.Hour
)

// Schedule is a set of times, in whole seconds. It never changes.
type Schedule struct {
	text      string
	zone      *time.Location
	zoneGiven bool
	delay     time.Duration

	// every, if set, is a period in seconds that stands in for the fields. It
	// counts from 1970, so that a failover does not restart it.
	every                                  int64
	seconds, minutes, hours, months, years set
	days                                   days
	// An elapsed schedule ignores clock changes: it runs in both repeated
	// hours, and does not make up for a skipped one.
	elapsed bool
}

// String returns the expression, without its zone.
func (s *Schedule) String() string { return s.text }

// Zone returns the zone, and whether it was given or is just the host's.
func (s *Schedule) Zone() (zone *time.Location, given bool) { return s.zone, s.zoneGiven }

// In returns the schedule in another zone.
func (s *Schedule) In(zone *time.Location) *Schedule {
	moved := *s
	moved.zone = zone
	return &moved
}

// Digest is the same for schedules that mean the same, apart from their zones.
func (s *Schedule) Digest() string {
	d := s.days
	meaning := fmt.Appendln(nil, s.delay, s.every, s.elapsed, d.either, d.monthDays, d.weekDays)
	for _, column := range []set{s.seconds, s.minutes, s.hours, d.ofMonth, s.months, d.ofWeek, s.years} {
		for _, value := range column.values() {
			meaning = fmt.Append(meaning, value, ",")
		}
		meaning = append(meaning, ';')
	}
	return fmt.Sprintf("%.6x", sha256.Sum256(meaning))
}

// Next returns the first time after a given one, or the zero time if there is none.
func (s *Schedule) Next(after time.Time) time.Time {
	from := after.Add(-s.delay).Unix() + 1
	if s.every > 0 {
		return time.Unix(from+(s.every-from%s.every)%s.every, 0).Add(s.delay).In(s.zone)
	}
	next, found := s.first(from)
	if !found {
		return time.Time{}
	}
	return time.Unix(next, 0).Add(s.delay).In(s.zone)
}

// Never reports whether no date matches the schedule, in any year.
func (s *Schedule) Never() bool { return s.Next(time.Unix(0, 0)).IsZero() }

// stretch is a span of Unix time in which a zone has one offset. Adding the
// offset gives wall time: what the clock shows, counted as if it were UTC.
type stretch struct{ start, end, offset int64 }

func (s *Schedule) stretchAt(at int64) stretch {
	t := time.Unix(at, 0).In(s.zone)
	_, offset := t.Zone()
	start, end := t.ZoneBounds()
	if end.IsZero() {
		end = time.Date(lastYear+2, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	// For years that it derives from a rule, Go ends a leap year a day early.
	if !end.After(t) {
		end = t.Add(day)
	}
	return stretch{start.Unix(), end.Unix(), int64(offset)}
}

func (s *Schedule) first(from int64) (int64, bool) {
	for {
		here := s.stretchAt(from)
		least := from + here.offset
		if !s.elapsed {
			// Going on from where the clock stood before the change leaves out a
			// repeated hour, and takes in a skipped one.
			stood := here.start + s.stretchAt(here.start-1).offset
			if from == here.start || stood > least {
				least = stood
			}
		}
		wall, found := s.firstOnWall(time.Unix(least, 0).UTC())
		if at := max(wall.Unix()-here.offset, from); !found || at < here.end {
			return at, found
		}
		from = here.end
	}
}

func (s *Schedule) firstOnWall(t time.Time) (time.Time, bool) {
	for {
		year, month, date := t.Date()
		hour, minute, second := t.Clock()
		// A value past its field's end carries over into the next field.
		switch {
		case year > lastYear:
			return t, false
		case year < 0 || !s.years[year]:
			t = time.Date(s.years.from(max(year, 0)), 1, 1, 0, 0, 0, 0, time.UTC)
		case !s.months[month]:
			t = time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)
		case !s.days.match(t):
			t = time.Date(year, month, date+1, 0, 0, 0, 0, time.UTC)
		case !s.hours[hour]:
			t = time.Date(year, month, date, s.hours.from(hour), 0, 0, 0, time.UTC)
		case !s.minutes[minute]:
			t = time.Date(year, month, date, hour, s.minutes.from(minute), 0, 0, time.UTC)
		case !s.seconds[second]:
			t = time.Date(year, month, date, hour, minute, s.seconds.from(second), 0, time.UTC)
		default:
			return t, true
		}
	}
}

// Last returns the latest scheduled time up to until. first must be a scheduled time before that.
func (s *Schedule) Last(first, until time.Time) time.Time {
	steps := sort.Search(int(until.Unix()-first.Unix()), func(i int) bool {
		next := s.Next(time.Unix(first.Unix()+int64(i), 0))
		return next.IsZero() || next.After(until)
	})
	return time.Unix(first.Unix()+int64(steps), 0).In(s.zone)
}

// Count returns the number of scheduled times from first, which must be one, to
// until. Its cost grows with the days between them.
func (s *Schedule) Count(first, until time.Time) (count int64) {
	if s.every > 0 {
		return (until.Unix()-first.Unix())/s.every + 1
	}
	const hour = int64(time.Hour / time.Second)
	hours, perHour := s.hours.size(), s.minutes.size()*s.seconds.size()
	end := until.Add(-s.delay).Unix()
	at, found := first.Add(-s.delay).Unix(), true
	for counted := at - 1; found && at <= end; at, found = s.first(counted + 1) {
		here := s.stretchAt(at)
		wall := at + here.offset
		whole := func(length int64) bool {
			start := at - wall%length
			// The margin keeps clear of the times that a clock change repeats or moves.
			if start <= counted || start < here.start+3*hour || start+length > min(here.end, end+1) {
				return false
			}
			counted = start + length - 1
			return true
		}
		switch {
		case whole(24 * hour):
			count += hours * perHour
		case whole(hour):
			count += perHour
		default:
			count, counted = count+1, at
		}
	}
	return count
}
