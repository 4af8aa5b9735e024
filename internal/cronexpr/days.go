package cronexpr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// days is the rule of the two day fields.
type days struct {
	ofMonth set
	// ofWeek is indexed by time.Weekday.
	ofWeek    set
	monthDays []monthDay
	weekDays  []weekDay
	// either is set if it is enough for one of the two fields to match.
	either bool
	// staysInMonth moves a W from a Sunday that ends the month to the Friday before.
	staysInMonth bool
}

// monthDay is L, L-3, LW or 15W.
type monthDay struct {
	// day counts back from the month's last if it is zero or less.
	day     int
	workday bool
}

// weekDay is FRI#2 or, with no nth, FRIL.
type weekDay struct {
	day time.Weekday
	nth int
}

func (d days) match(date time.Time) bool {
	day, weekday := date.Day(), date.Weekday()
	last := time.Date(date.Year(), date.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day()
	byMonth := d.ofMonth[day] || slices.ContainsFunc(d.monthDays, func(m monthDay) bool { return d.place(m, date, last) == day })
	byWeek := d.ofWeek[weekday] || slices.ContainsFunc(d.weekDays, func(w weekDay) bool {
		return w.day == weekday && (w.nth == (day+6)/7 || w.nth == 0 && day+7 > last)
	})
	return byMonth && byWeek || d.either && (byMonth || byWeek)
}

// place returns the day on which m falls in date's month, which may have no such day.
func (d days) place(m monthDay, date time.Time, last int) int {
	day := m.day
	if day <= 0 {
		day += last
	}
	if !m.workday || day < 1 || day > last {
		return day
	}
	switch weekday := date.AddDate(0, 0, day-date.Day()).Weekday(); {
	case weekday == time.Saturday && day == 1:
		return 3
	case weekday == time.Saturday:
		return day - 1
	case weekday == time.Sunday && day == last && (d.staysInMonth || m.day == 0):
		return day - 2
	case weekday == time.Sunday:
		return day + 1
	}
	return day
}

func (r reader) days(ofMonth, ofWeek string) (d days, err error) {
	switch blanks := strings.Count(ofMonth+ofWeek, "?"); {
	case r.dialect == Unix && blanks > 0:
		return d, errors.New("a schedule of five fields has no '?'; write '*', or put the seconds first for Spring or Quartz")
	case r.dialect == Quartz && blanks != 1:
		return d, errors.New("in Quartz, exactly one of the day of the month and the weekday must be '?'")
	}
	d.either = r.dialect == Unix && ofMonth[0] != '*' && ofWeek[0] != '*'
	d.staysInMonth = r.dialect == Quartz
	if err := r.monthDays(&d, ofMonth); err != nil {
		return d, err
	}
	return d, r.weekDays(&d, ofWeek)
}

func items(text string) []string {
	if text == "?" {
		return []string{"*"}
	}
	return strings.Split(text, ",")
}

func notInUnix(item string) error {
	return fmt.Errorf("a schedule of five fields has no %q; put the seconds first, as Spring and Quartz do", item)
}

func (r reader) monthDays(d *days, text string) error {
	d.ofMonth = make(set, dayField.high+1)
	for _, item := range items(text) {
		base, workday := strings.CutSuffix(item, "W")
		offset, fromEnd := strings.CutPrefix(base, "L")
		var day int
		var err error
		switch {
		case !workday && !fromEnd:
			if err := r.add(d.ofMonth, dayField, item); err != nil {
				return err
			}
			continue
		case r.dialect == Unix:
			err = notInUnix(item)
		case !fromEnd:
			day, err = dayField.value(base)
		case offset != "":
			back, ok := number(offset[1:])
			if day = -back; !ok || offset[0] != '-' || back > 30 {
				err = fmt.Errorf("%q is not a valid day of the month; write L, LW, or L-1 to L-30", item)
			} else if workday && r.dialect == Spring {
				err = fmt.Errorf("only Quartz has %q; name that dialect", item)
			}
		}
		if err != nil {
			return err
		}
		d.monthDays = append(d.monthDays, monthDay{day, workday})
	}
	return nil
}

func (r reader) weekDays(d *days, text string) error {
	f := weekdayField
	if r.dialect == Quartz {
		f = quartzWeekdayField
	}
	numbers := make(set, f.high+1)
	for _, item := range items(text) {
		if item == "L" && r.dialect == Quartz {
			item = "SAT"
		}
		base, nthText, numbered := strings.Cut(item, "#")
		last := false
		if !numbered {
			base, last = strings.CutSuffix(item, "L")
		}
		nth, _ := number(nthText)
		day, err := f.value(base)
		switch {
		case !numbered && !last:
			if err := r.add(numbers, f, item); err != nil {
				return err
			}
			continue
		case r.dialect == Unix:
			return notInUnix(item)
		case base == "":
			return fmt.Errorf("%q names no weekday; write one before it, as in FRIL or FRI#2", item)
		case err != nil:
			return err
		case numbered && (nth < 1 || nth > 5):
			return fmt.Errorf("%q is not a valid weekday; write 1 to 5 after the '#', or %sL for the last", item, base)
		}
		d.weekDays = append(d.weekDays, weekDay{time.Weekday((day - f.low) % 7), nth})
	}
	d.ofWeek = make(set, 7)
	for _, value := range numbers.values() {
		d.ofWeek[(value-f.low)%7] = true
	}
	return nil
}

// weekdaysByName writes the weekday field in a way that every dialect reads alike.
func (d days) weekdaysByName() string {
	name := func(day int) string { return weekdayNames[day][:3] }
	var names []string
	for _, day := range d.ofWeek.values() {
		if day == 0 || !d.ofWeek[day-1] {
			names = append(names, name(day))
		} else if day == 6 || !d.ofWeek[day+1] {
			names[len(names)-1] += "-" + name(day)
		}
	}
	for _, w := range d.weekDays {
		if w.nth == 0 {
			names = append(names, name(int(w.day))+"L")
		} else {
			names = append(names, fmt.Sprint(name(int(w.day)), "#", w.nth))
		}
	}
	return strings.Join(names, ",")
}
