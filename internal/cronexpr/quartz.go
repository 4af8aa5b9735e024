package cronexpr

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Quartz accepts some expressions and then fires on other days than they say. Either
// reading would surprise someone, so this file refuses them.

// longName matches a name of which Quartz reads three letters, and nothing that follows.
var longName = regexp.MustCompile(`^([A-Z]{4,}[-/#]|[A-Z]+DAYL)`)

// checkQuartzFields leaves fields that are not valid to the reader.
func checkQuartzFields(words []string) error {
	ofMonth, months, ofWeek := words[3], words[4], words[5]
	// With an L or a second #, it is Quartz that refuses a list.
	if strings.Contains(ofMonth, ",") && strings.Contains(ofMonth, "W") && !strings.Contains(ofMonth, "L") {
		return fmt.Errorf("the W makes Quartz keep only one day of %s; write a job for each day, or name the dialect spring", ofMonth)
	}
	if strings.Contains(ofWeek, ",") && strings.Count(ofWeek, "#") == 1 && !strings.Contains(ofWeek, "L") {
		return fmt.Errorf("the # makes Quartz keep only one day of %s; write a job for each day, or name the dialect spring", ofWeek)
	}
	if err := checkQuartzNames(monthField, months); err != nil {
		return err
	}
	return checkQuartzNames(quartzWeekdayField, ofWeek)
}

func checkQuartzNames(f field, text string) error {
	r := reader{dialect: Quartz}
	for item := range strings.SplitSeq(text, ",") {
		if longName.MatchString(item) {
			return fmt.Errorf("the %s %s is only %s to Quartz; write names with three letters", f.name, item, item[:3])
		}
		span, _, stepped := strings.Cut(item, "/")
		if !stepped || !slices.ContainsFunc(f.names, func(name string) bool { return strings.HasPrefix(item, name[:3]) }) {
			continue
		}
		written, err := r.list(f, item)
		if read, _ := r.list(f, span); err == nil && !slices.Equal(written, read) {
			var names []string
			for _, value := range written.values() {
				names = append(names, f.names[value-f.low][:3])
			}
			return fmt.Errorf("the step in %s follows a name, so Quartz ignores it; write %s, or %s for what Quartz does", item, strings.Join(names, ","), span)
		}
	}
	return nil
}

// checkQuartzWorkdays refuses a W for the day after a month's last. When that is a
// Saturday Quartz fires on the Friday, and otherwise it skips the month.
func checkQuartzWorkdays(s *Schedule) error {
	for _, m := range s.days.monthDays {
		var short bool
		switch m.day {
		case 31:
			short = s.months[time.April] || s.months[time.June] || s.months[time.September] || s.months[time.November]
		case 29, 30:
			// Coming from January's time, Quartz steps over a February that is too short.
			short = s.months[time.February] && !s.months[time.January]
		}
		if short {
			return fmt.Errorf("in a month that is one day too short for %dW, Quartz fires only if the month ends on a Friday; write LW, with the months that you mean", m.day)
		}
	}
	return nil
}
