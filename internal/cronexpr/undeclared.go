package cronexpr

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// parseUndeclared reads six fields that may be Spring's or Quartz's, and refuses
// them if it matters which.
func parseUndeclared(words []string) (*Schedule, error) {
	if err := compareWeekdays(words[5]); err != nil {
		return nil, err
	}
	spring, springErr := reader{dialect: Spring}.read(words)
	quartz, quartzErr := reader{dialect: Quartz}.read(words)
	open := func(word string) bool { return word == "?" || word[0] == '*' }
	switch {
	case springErr != nil && quartzErr == nil:
		return quartz, nil
	case springErr != nil && slices.Contains(words, "?"):
		return nil, quartzErr
	case springErr != nil:
		return nil, springErr
	case !open(words[3]) && !open(words[5]):
		return nil, fmt.Errorf("in Spring a day must be both %s and %s, in Unix it may be either, and Quartz refuses the pair; name the dialect spring, or write two jobs",
			words[3], words[5])
	case quartzErr != nil || len(spring.days.monthDays) == 0:
		return spring, nil //nolint:nilerr // Only one dialect has to accept it.
	}
	// Every kind of month comes round in 28 years.
	for date := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC); date.Year() < 2048; date = date.Add(day) {
		if quartz.months[date.Month()] && quartz.days.match(date) != spring.days.match(date) {
			return nil, fmt.Errorf("when %s falls on a Sunday that ends the month, Quartz runs on the Friday before, such as %s, and Spring skips the month; name the dialect, or write LW",
				words[3], date.Format(time.DateOnly))
		}
	}
	return spring, nil
}

func compareWeekdays(text string) error {
	var spring, quartz days
	springErr, quartzErr := reader{dialect: Spring}.weekDays(&spring, text), reader{dialect: Quartz}.weekDays(&quartz, text)
	// Names that only one dialect accepts, as in SAT-MON, have only one meaning.
	if (springErr != nil || quartzErr != nil) && !strings.ContainsAny(text, "01234567/") && text != "L" {
		return nil
	}
	reading := func(d days, err error) string {
		if err != nil {
			return "nothing"
		}
		return d.weekdaysByName()
	}
	inSpring, inQuartz := reading(spring, springErr), reading(quartz, quartzErr)
	if inSpring == inQuartz {
		return nil
	}
	return fmt.Errorf("the weekday %s means %s in Spring and %s in Quartz; write the one that you mean, or name the dialect", text, inSpring, inQuartz)
}
