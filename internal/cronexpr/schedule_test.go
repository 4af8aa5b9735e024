package cronexpr

import (
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, expression string, options Options) *Schedule {
	t.Helper()
	s, err := Parse(expression, options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func times(s *Schedule, from time.Time, count int, layout string) string {
	var all []string
	for at := s.Next(from); len(all) < count && !at.IsZero(); at = s.Next(at) {
		all = append(all, at.Format(layout))
	}
	return strings.Join(all, " ")
}

func TestDays(t *testing.T) {
	// 1 May 2020 is a Friday.
	from := instant(t, "2020-04-30T23:59:59Z")
	for _, test := range []struct {
		dialect          Dialect
		expression, want string
	}{
		{"", "0 0 13 * fri", "05-01 05-08 05-13 05-15"},
		{"", "0 0 */2 * 1", "05-11 05-25 06-01 06-15"},
		{"", "0 0 * * 7", "05-03 05-10"},
		{"", "0 0 * * FRI-SUN", "05-01 05-02 05-03 05-08"},
		{"", "0 0 * * */2", "05-02 05-03 05-05 05-07"},
		{"", "0 0 1 jan,July *", "07-01 01-01"},
		{"", "@weekly", "05-03 05-10"},
		{"", "0 0 0 1/1 * ? *", "05-01 05-02"},
		{"", "0 0 0 0/1 * ?", "05-01 05-02"},
		{"", "0 0 0 ? * 2 *", "05-04 05-11"},
		{"", "0 0 0 ? * MON-FRI", "05-01 05-04"},
		{"", "0 0 0 ? * 1-7", "05-01 05-02 05-03"},
		{"", "0 0 0 ? * SAT-MON", "05-02 05-03 05-04 05-09"},
		{"", "0 0 0 ? * TUE#3", "05-19 06-16"},
		{"", "0 0 0 ? * FRIL", "05-29 06-26"},
		{"", "0 0 0 L * ?", "05-31 06-30"},
		{"", "0 0 0 L-3 * *", "05-28 06-27"},
		{"", "0 0 0 LW * ?", "05-29 06-30"},
		{"", "0 0 0 L-1W * ?", "05-29 06-29"},
		{"", "0 0 0 1W 8 ?", "08-03 08-02"},
		{"", "0 0 0 16W,L * *", "05-15 05-31 06-16"},
		{"", "0 0 29 2 *", "02-29"},
		{Spring, "0 0 9 ? * 2", "05-05"},
		{Quartz, "0 0 9 ? * 2", "05-04"},
		{Spring, "0 0 9 ? * 1-5", "05-01 05-04"},
		{Quartz, "0 0 9 ? * 1-5", "05-03 05-04"},
		{Spring, "0 0 0 ? * 6L", "05-30"},
		{Quartz, "0 0 0 ? * 6L", "05-29"},
		{Spring, "0 0 9 ? * 7", "05-03"},
		{Quartz, "0 0 9 ? * 7", "05-02"},
		{Spring, "0 0 0 13 * FRI", "11-13 08-13"},
		{Spring, "0 0 0 * * */2", "05-01 05-03 05-04 05-06"},
		{Spring, "0 0 0 ? * MON#1,FRI#2", "05-04 05-08"},
		{Quartz, "0 0 0 ? * L", "05-02 05-09"},
		{Spring, "0 0 0 31W * ?", "07-31"},
		{Quartz, "0 0 0 31W 5,7 ?", "05-29 07-31"},
		{Quartz, "0 0 0 30W * ?", "05-29 06-30"},
		{Quartz, "0 0 0 ? * 2-6/2", "05-01 05-04 05-06"},
		{Quartz, "0 0 0 ? * MON-FRI/1", "05-01 05-04 05-05"},
		{Quartz, "0 0 0 ? * SUN-SUN", "05-03 05-10"},
		{Quartz, "0 0 0 ? * MONDAY,FRIDAY", "05-01 05-04"},
		{Spring, "0 0 0 ? * MON-FRI/2", "05-01 05-04 05-06"},
		{"", "0 0 0 * * MON-FRI/2", "05-01 05-04 05-06"},
		{"", "0 0 0 ? * MON#1,FRI#2", "05-04 05-08"},
		{Spring, "0 0 0 1W,15W * ?", "05-01 05-15"},
		{Spring, "0 0 0 ? * SUN/2", "05-03 05-10"},
		{Spring, "0 0 0 ? * 0/2", "05-02 05-03 05-05"},
		{Spring, "0 0 0 ? * SUN-SUN", "05-01 05-02 05-03 05-04"},
		{Spring, "0 0 0 ? * 7-7", "05-01 05-02 05-03 05-04"},
		{Spring, "0 0 0 ? * 0-SUN", "05-01 05-02 05-03 05-04"},
		{Spring, "0 0 0 ? * 0-0", "05-03 05-10"},
		{Spring, "0 0 0 ? * SUN-TUE", "05-03 05-04 05-05 05-10"},
		{Spring, "0 0 0 ? * SUN#1,SUNL", "05-03 05-31"},
		{"", "0 0 * * SUN-SUN", "05-03 05-10"},
	} {
		s := must(t, test.expression, Options{Dialect: test.dialect, Zone: "UTC"})
		if got := times(s, from, len(strings.Fields(test.want)), "01-02"); got != test.want {
			t.Errorf("%s %q: got %s, want %s", test.dialect, test.expression, got, test.want)
		}
	}
}

func TestTimes(t *testing.T) {
	const newYork = "CRON_TZ=America/New_York "
	for _, test := range []struct{ expression, from, want string }{
		{"0/30 * * * * ?", "2027-01-01T00:00:00.5Z", "01T00:00:30Z 01T00:01:00Z"},
		{"0 /20 * * * ?", "2027-01-01T00:00:00Z", "01T00:20:00Z 01T00:40:00Z"},
		{"0 0/60 * * * ?", "2027-01-01T00:00:00Z", "01T01:00:00Z 01T02:00:00Z"},
		{"*/90 * * * *", "2027-01-01T00:00:00Z", "01T01:00:00Z 01T02:00:00Z"},
		{"0 0 22-1 * * ?", "2027-01-01T00:00:00Z", "01T01:00:00Z 01T22:00:00Z 01T23:00:00Z"},
		{"0 0 0 2 1 ? 2040", "2027-01-01T00:00:00Z", "02T00:00:00Z"},
		{"@every 90s", "2027-01-01T00:00:10Z", "01T00:01:30Z 01T00:03:00Z"},
		{newYork + "30 2 * * *", "2027-03-13T00:00:00Z", "13T02:30:00-05:00 14T03:00:00-04:00 15T02:30:00-04:00"},
		{newYork + "*/20 2,3 * * *", "2027-03-14T00:00:00Z", "14T03:00:00-04:00 14T03:20:00-04:00"},
		{newYork + "30 2 * * *", "2027-03-14T06:59:59Z", "14T03:00:00-04:00"},
		{newYork + "30 1 * * *", "2027-11-07T00:00:00Z", "07T01:30:00-04:00 08T01:30:00-05:00"},
		{newYork + "30 1 * * *", "2027-11-07T01:10:00-05:00", "08T01:30:00-05:00"},
		{newYork + "0 2 * * *", "2027-11-07T00:00:00Z", "07T02:00:00-05:00 08T02:00:00-05:00"},
		{newYork + "30 * * * *", "2027-11-07T05:00:00Z", "07T01:30:00-04:00 07T01:30:00-05:00 07T02:30:00-05:00"},
		{newYork + "30 * * * *", "2027-03-14T06:00:00Z", "14T01:30:00-05:00 14T03:30:00-04:00"},
		{newYork + "0/30 * * * * ?", "2027-11-07T05:59:00Z", "07T01:59:30-04:00 07T01:00:00-05:00"},
		{newYork + "0 12 1 1 *", "2040-12-31T12:00:00Z", "01T12:00:00-05:00"},
		{"TZ=America/Santiago @daily", "2027-09-04T12:00:00Z", "05T01:00:00-03:00 06T00:00:00-03:00"},
		{"TZ=Australia/Lord_Howe 15 2 * * *", "2027-10-02T00:00:00Z", "03T02:30:00+11:00 04T02:15:00+11:00"},
	} {
		s := must(t, test.expression, Options{Zone: "UTC"})
		if got := times(s, instant(t, test.from), len(strings.Fields(test.want)), "02T15:04:05Z07:00"); got != test.want {
			t.Errorf("%q from %s: got %s, want %s", test.expression, test.from, got, test.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for expression, wants := range map[string][]string{
		"0 30 17 ? * 2#3":          {"TUE#3 in Spring", "MON#3 in Quartz"},
		"0 0 9 ? * 1-5":            {"MON-FRI in Spring", "SUN-THU in Quartz"},
		"0 0 9 * * 7":              {"SUN in Spring", "SAT in Quartz"},
		"0 0 0 ? * 6L":             {"SATL in Spring", "FRIL in Quartz"},
		"0 0 0 * * */2":            {"SUN-MON,WED,FRI in Spring", "SUN,TUE,THU,SAT in Quartz"},
		"0 0 0 ? * L":              {"nothing in Spring", "SAT in Quartz"},
		"0 0 0 13 * FRI":           {"both 13 and FRI", "either"},
		"0 0 0 31W * ?":            {"2020-05-29", "Spring skips"},
		"0 0 0 ? * SUN-SUN":        {"SUN-SAT in Spring", "SUN in Quartz"},
		"60 * * * *":               {`"60" is not a valid minute`, "0 to 59"},
		"+5 * * * *":               {"not a valid minute"},
		"1,,2 * * * *":             {"not a valid minute"},
		"*/0 * * * *":              {"from 1 up"},
		"0 22-2 * * *":             {"22-23,0-2"},
		"0 0 L * *":                {"five fields"},
		"0 0 ? * *":                {"write '*'"},
		"0 0 0 * * * *":            {"must be '?'"},
		"0 0 0 ? * FRI#6":          {"1 to 5"},
		"0 0 0 L3 * ?":             {"L-1 to L-30"},
		"0 0/90 * * * ? *":         {"@every"},
		"* * * *":                  {"4 fields"},
		"":                         {"0 fields"},
		"TZ=UTC":                   {"0 fields"},
		"TZ=Mars/Base * * * * *":   {"no time zone"},
		"@reboot":                  {"on-active"},
		"@every 10ms":              {"whole seconds"},
		"@sometimes":               {"@daily"},
		strings.Repeat("1,", 1000): {"within 1024"},
	} {
		_, err := Parse(expression, Options{})
		for _, want := range wants {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.30q: got the error %v, want %q in it", expression, err, want)
			}
		}
	}
}

// What Quartz makes of each was found by running version 2.3.2.
func TestWhatQuartzDoesNotReadAsWrittenIsRefused(t *testing.T) {
	for expression, want := range map[string]string{
		"0 0 9 ? * MON-FRI/2":     "write MON,WED,FRI, or MON-FRI",
		"0 0 9 ? * SUN/2":         "write SUN,TUE,THU,SAT, or SUN",
		"0 0 9 1 JAN/3 ?":         "write JAN,APR,JUL,OCT, or JAN",
		"0 0 9 ? * MONDAY-FRIDAY": "three letters",
		"0 0 9 ? * FRIDAYL":       "three letters",
		"0 0 9 ? * FRIDAY#2":      "three letters",
		"0 0 9 1 JANUARY-MARCH ?": "three letters",
		"0 0 9 ? * MON,FRI#2":     "a job for each",
		"0 0 9 1W,15W * ?":        "a job for each",
		"0 0 9 15W,20 * ?":        "a job for each",
		"0 0 9 31W * ?":           "write LW",
		"0 0 9 29W 2 ?":           "write LW",
		"0 0 9 30W 2-12 ?":        "write LW",
	} {
		for dialect, forms := range map[Dialect][]string{"": {expression, expression + " *"}, Quartz: {expression}} {
			for _, expression := range forms {
				if _, err := Parse(expression, Options{Dialect: dialect}); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%s %q: got the error %v, want %q in it", dialect, expression, err, want)
				}
			}
		}
	}
}

func TestRandomValuesDependOnTheSeedAlone(t *testing.T) {
	minutes := make(map[int]bool)
	for _, seed := range strings.Fields("a b c d e f g h") {
		options := Options{Seed: seed, RandomDelay: 5 * time.Minute, Zone: "UTC"}
		s := must(t, "6~15 3 * * *", options)
		at := s.Next(instant(t, "2027-01-01T00:00:00Z"))
		if minutes[at.Minute()] = true; at.Minute() < 6 || at.Minute() > 20 || s.Digest() != must(t, "6~15 3 * * *", options).Digest() {
			t.Errorf("the seed %s gives %v, or not always that", seed, at)
		}
	}
	if len(minutes) < 3 {
		t.Errorf("eight seeds gave only the minutes %v", minutes)
	}
}

func TestCountAndLastAgreeWithStepping(t *testing.T) {
	for _, expression := range []string{"*/7 */9 * * * *", "*/10 1,2 * * *", "30 2 * * SUN", "@every 1000s", "5 0 0/6 L * ?"} {
		for _, zone := range []string{"UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"} {
			s := must(t, expression, Options{Zone: zone, RandomDelay: 30 * time.Minute})
			first := s.Next(instant(t, "2027-03-01T10:17:00Z"))
			count := int64(1)
			for at, check := first, first; at.Year() < 2028; count++ {
				next := s.Next(at)
				if until := next.Add(-time.Millisecond); !at.Before(check) {
					if got, last := s.Count(first, until), s.Last(first, until); got != count || !last.Equal(at) {
						t.Fatalf("%q in %s: %d times up to %v, want %d up to %v", expression, zone, got, last, count, at)
					}
					check = at.Add(1500 * time.Hour)
				}
				at = next
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"0 0 0 L-1W * ?", "6~15 * * * FRI-SUN", "0 0 0 ? * 6#3 2040/2", "@every 1m"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		from := time.Date(2027, 3, 14, 6, 59, 59, 0, time.UTC)
		if s, err := Parse(expression, Options{Zone: "America/New_York"}); err == nil {
			if next := s.Next(from); !next.IsZero() && !next.After(from) {
				t.Errorf("%v is not after %v", next, from)
			}
		}
	})
}
