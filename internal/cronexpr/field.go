package cronexpr

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
)

// set holds the values of one field, each at its own index.
type set []bool

// from returns the first value that is at least least, or else one past the field's end.
func (s set) from(least int) int {
	for least < len(s) && !s[least] {
		least++
	}
	return least
}

func (s set) values() (values []int) {
	for value := s.from(0); value < len(s); value = s.from(value + 1) {
		values = append(values, value)
	}
	return values
}

func (s set) size() int64 { return int64(len(s.values())) }

// field describes one column of an expression.
type field struct {
	name      string
	low, high int
	// names are those of the values from low up.
	names []string
}

var (
	weekdayNames = strings.Fields("SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY")

	secondField = field{name: "second", high: 59}
	minuteField = field{name: "minute", high: 59}
	hourField   = field{name: "hour", high: 23}
	dayField    = field{name: "day of the month", low: 1, high: 31}
	monthField  = field{name: "month", low: 1, high: 12,
		names: strings.Fields("JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER")}
	yearField = field{name: "year", low: 1970, high: lastYear}

	// Sunday is both 0 and 7, but in Quartz it is 1.
	weekdayField       = field{name: "weekday", high: 7, names: weekdayNames}
	quartzWeekdayField = field{name: "weekday", low: 1, high: 7, names: weekdayNames}
)

func (f field) value(word string) (int, error) {
	if i := slices.IndexFunc(f.names, func(name string) bool { return word == name || word == name[:3] }); i >= 0 {
		return f.low + i, nil
	}
	if value, ok := number(word); ok && value >= f.low && value <= f.high {
		return value, nil
	}
	fix := fmt.Sprintf("write a number from %d to %d", f.low, f.high)
	if f.names != nil {
		fix += ", or a name such as " + f.names[1][:3]
	}
	return 0, fmt.Errorf("%q is not a valid %s; %s", word, f.name, fix)
}

// number takes digits only, and no sign.
func number(word string) (int, bool) {
	value, err := strconv.ParseUint(word, 10, 16)
	return int(value), err == nil
}

// reader reads fields as one dialect does.
type reader struct {
	dialect Dialect
	seed    string
}

func (r reader) list(f field, text string) (set, error) {
	values := make(set, f.high+1)
	for item := range strings.SplitSeq(text, ",") {
		if err := r.add(values, f, item); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// add reads a value, a range or a star, with or without a step.
func (r reader) add(values set, f field, item string) error {
	span, stepText, stepped := strings.Cut(item, "/")
	step := 1
	if stepped {
		var ok bool
		if step, ok = number(stepText); !ok || step == 0 {
			return fmt.Errorf("the step in the %s %q is not valid; write a whole number from 1 up", f.name, item)
		}
		if r.dialect == Quartz && step > f.high+1 {
			return fmt.Errorf("the step in the %s %q is too long for Quartz, where a step never carries over; write @every and a length of time", f.name, item)
		}
		// These two are common ways to write a star.
		if r.dialect != Unix && (span == "" || item == "0/1" && f.low == 1 && f.name != weekdayField.name) {
			span = "*"
		}
	}
	first, last, err := r.span(f, span, stepped)
	if err != nil {
		return err
	}
	size := f.high - f.low + 1
	if last < first {
		if r.dialect != Quartz || f.name == yearField.name {
			return fmt.Errorf("the %s range %q runs backwards; write it as two, as in %d-%d,%d-%d", f.name, span, first, f.high, f.low, last)
		}
		last += size
	}
	for value := first; value <= last; value += step {
		values[f.low+(value-f.low)%size] = true
	}
	return nil
}

func (r reader) span(f field, text string, stepped bool) (first, last int, err error) {
	sundayTwice := f.name == weekdayField.name && f.low == 0
	// In Spring, the name of Sunday stands for 7, and a range from 7 starts at 0.
	springWeek := sundayTwice && r.dialect == Spring
	switch from, to, random := strings.Cut(text, "~"); {
	case text == "*" && springWeek:
		return 1, f.high, nil
	case text == "*":
		return f.low, f.high, nil
	case random && r.dialect == Unix && !stepped:
		first, err = r.pick(f, from, to)
		return first, first, err
	}
	from, to, ranged := strings.Cut(text, "-")
	value := func(word string) (int, error) {
		value, err := f.value(word)
		if springWeek && strings.HasPrefix(word, "SUN") {
			value = 7
		}
		return value, err
	}
	if first, err = value(from); err != nil {
		return 0, 0, err
	}
	switch {
	case ranged:
		last, err = value(to)
	case stepped:
		return first, f.high, nil
	default:
		return first, first, nil
	}
	if sundayTwice && first == 7 && (last < 7 || springWeek) {
		first = 0
	} else if sundayTwice && first > 0 && last == 0 {
		last = 7
	}
	return first, last, err
}

// pick chooses from cronie's random range, and the same value on every host.
func (r reader) pick(f field, from, to string) (int, error) {
	first, firstErr := f.value(cmp.Or(from, strconv.Itoa(f.low)))
	last, lastErr := f.value(cmp.Or(to, strconv.Itoa(f.high)))
	if err := cmp.Or(firstErr, lastErr); err != nil {
		return 0, err
	}
	if last < first {
		return 0, fmt.Errorf("the random %s range %s~%s runs backwards; put the lower value first", f.name, from, to)
	}
	return first + draw(f.name+r.seed, last-first+1), nil
}

// draw returns a number below limit that depends on seed alone.
func draw(seed string, limit int) int {
	hash := fnv.New32a()
	hash.Write([]byte(seed))
	return int(hash.Sum32()>>1) % limit
}
