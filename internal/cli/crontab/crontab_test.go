package crontab

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/cron"
)

const sample = `# m h dom mon dow command
SHELL=/bin/bash
GREETING = " hello # there "
CRON_TZ=Europe/Paris

BATON_NAME=backup
BATON_TIME_LIMIT=2h
30 2 * * mon-fri  /usr/bin/backup  --all # not a comment
BATON_TIME_LIMIT=
BATON_OVERLAP=skip
0/30 * * * * ? sync
`

func parse(text string, options Options) (Table, error) {
	p := newParser(options)
	err := p.parse("tab", text)
	return p.Table, err
}

func mustParse(t *testing.T, text string, options Options) Table {
	t.Helper()
	file, err := parse(text, options)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return file
}

func describe(file Table) (text string) {
	for _, j := range file.Jobs {
		text += fmt.Sprintf("%s %s %s {%v %t %s %v} %q %q\n", j.Name, j.Times.Next(time.Unix(0, 0)).Format(time.RFC3339), j.Zone, j.CatchUp, j.Rerun, j.Overlap, j.TimeLimit, j.Script, j.Env)
	}
	return text
}

func TestACrontabReadsTheSameHoweverItIsSaved(t *testing.T) {
	const env = `map["GREETING":" hello # there " "SHELL":"/bin/bash"]`
	want := `backup 1970-01-01T02:30:00+01:00 Europe/Paris {10m0s false  2h0m0s} "/usr/bin/backup  --all # not a comment" ` + env + "\n" +
		`2ac416d5f5af 1970-01-01T01:00:30+01:00 Europe/Paris {10m0s false skip 1m0s} "sync" ` + env + "\n"
	for name, text := range map[string]string{
		"as it is":        sample,
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(sample, "\n", "\r"),
		"no last newline": strings.TrimSpace(sample),
		"padded":          strings.ReplaceAll(sample, "\n", " \t\n\n  "),
		"tabs":            strings.ReplaceAll(sample, "* ", "*\t"),
		"no-break spaces": strings.ReplaceAll(sample, "* ", "*\u00a0"),
		"other case":      strings.NewReplacer("BATON_", "baton_", "CRON_TZ", "cron_tz", "mon-fri", "MON-Fri", "skip", "SKIP", "2h", "2H").Replace(sample),
	} {
		if got := describe(mustParse(t, text, Options{Defaults: map[string]string{"catch-up": "10m", "time-limit": "1m"}})); got != want {
			t.Errorf("%s:\n%swant\n%s", name, got, want)
		}
	}
}

func TestWhereTheCommandStartsAndEnds(t *testing.T) {
	for text, want := range map[string]string{
		"@daily a b":                            "@daily||a b|",
		"@every 90s 7z a":                       "@every 90s||7z a|",
		"-0 0 * * * quiet":                      "0 0 * * *||quiet|",
		"0 7 * * * -n echo -n a":                "0 7 * * *||echo -n a|",
		"-@daily\t-n\ta":                        "@daily||a|",
		"0 0 * * * w":                           "0 0 * * *||w|",
		"0 0 * * * sunset":                      "0 0 * * *||sunset|",
		"0 0 * * * FOO=1 run":                   "0 0 * * *||FOO=1 run|",
		"0 0 0 ? * MON 2040 a":                  "0 0 0 ? * MON 2040||a|",
		"0 0 0 1/1 * ? * a":                     "0 0 0 1/1 * ? *||a|",
		"BATON_DIALECT=spring\n0 0 9 * * 1-5 a": "0 0 9 * * 1-5||a|",
		"BATON_DIALECT=unix\n0 0 * * * sun a":   "0 0 * * *||sun a|",
		"CRON_TZ=Asia/Tokyo 0 9 * * * a":        "0 9 * * *||a|",
		`@daily date +\%F \n`:                   `@daily||date +%F \n|`,
		`@daily mail x%Hi,%%100\% done`:         "@daily||mail x|Hi,\n\n100% done\n",
	} {
		j := mustParse(t, text, Options{}).Jobs[0]
		if got := strings.Join([]string{j.Times.String(), j.User, j.Script, j.Stdin}, "|"); got != want {
			t.Errorf("%q is read as %q, want %q", text, got, want)
		}
	}
	if j := mustParse(t, "17 *\t* * *\troot\t-n cd / && run-parts", Options{System: true}).Jobs[0]; j.User != "root" || j.Script != "cd / && run-parts" {
		t.Errorf("a system job is read as %+v", j)
	}
}

func TestVariablesApplyOnlyBelowAndTwinsGetTheirOwnNames(t *testing.T) {
	jobs := mustParse(t, "A=1\n@daily x\nA=2\n@daily x", Options{}).Jobs
	if jobs[0].Env["A"] != "1" || jobs[1].Env["A"] != "2" || jobs[1].Name != jobs[0].Name+"-2" {
		t.Errorf("got %+v", jobs)
	}
}

func TestRandomTimesAreTheSameOnEveryHost(t *testing.T) {
	text := "RANDOM_DELAY=600\n"
	for i := range 20 {
		text += fmt.Sprintln("0~59 0 * * * job", i)
	}
	times := make(map[time.Time]bool)
	file := mustParse(t, text, Options{})
	for _, job := range file.Jobs {
		times[job.Times.Next(time.Unix(0, 0))] = true
	}
	if len(times) < 15 || describe(file) != describe(mustParse(t, text, Options{})) {
		t.Errorf("the times are not spread, or not stable:\n%s", describe(file))
	}
}

func TestWarnings(t *testing.T) {
	file := mustParse(t, "MAILTO=ops\n0 0 30 2 * parked\nTZ=UTC\n@daily tar cf $(date +%F).tar .\n@daily date +\\%F\n@daily cat%a+b", Options{})
	got := strings.Join(file.Warnings, "\n")
	for _, want := range []string{`line 2: the schedule "0 0 30 2 *" never fires`, "line 3: TZ", "line 4: an unescaped %"} {
		if !strings.Contains(got, want) || len(file.Warnings) != 3 {
			t.Errorf("want %q among three:\n%s", want, got)
		}
	}
}

func TestBadLinesAreNamedWithoutTheirSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"\n\n61 * * * * a hunter":                     "line 3: the schedule",
		"0 2 * * /bin/a hunter":                       `line 1: the schedule needs 5 fields, but after 4 comes "/bin/a"`,
		"0 2 * * * * a hunter":                        "BATON_DIALECT=spring",
		"0 30 17 ? * 2#3 a":                           "TUE#3 in Spring and MON#3 in Quartz",
		"0 2 * * PW=hunter a":                         `comes "PW"`,
		"BATON_KEEP_OUTPUT=1M":                        "up to 256K",
		"BATON_KEEP_OUTPUT=true":                      "not a size",
		"@reboot a":                                   "on-active",
		"@daily -n":                                   "no command",
		"@daily -q a":                                 "only -n",
		"@daily -n -n a":                              "only -n",
		"@daily -nhunter":                             "only -n",
		"@daily":                                      "no command",
		"@daily a \\\n --password=hunter":             "line 2: it is not a job",
		"export KEY=hunter":                           "drop the word export",
		"BATON_CATCHUP=5m\n@daily a":                  "CATCH_UP",
		"BATON_CATCH_UP=5m # late\n@daily a":          "line 1: BATON_CATCH_UP",
		"BATON_RERUN=maybe":                           "neither true nor false",
		"BATON_TIME_LIMIT=30":                         "a number and a unit",
		"CRON_TZ=Paris\n@daily a":                     "line 1: CRON_TZ: there is no time zone",
		"RANDOM_DELAY=5m":                             "number of minutes",
		"@daily a\nBATON_NAME=x":                      "line 2: no job follows",
		"BATON_NAME=x\nBATON_NAME=y\n@daily a":        "line 2: BATON_NAME: the name in line 1",
		strings.Repeat("BATON_NAME=x\n@daily a\n", 2): "line 4: the job in line 2",
		"bad\n@daily a\nbad":                          "\nline 3:",
		"\xff\xfe@\x00":                               "UTF-8",
		"@daily " + strings.Repeat("a", maxLine):      "into a script",
		strings.Repeat("@daily a\n", 100_000):         "more than 5000 jobs",
	} {
		if _, err := parse(text, Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%.60q gave %v, want %q", text, err, want)
		}
	}
}

func TestALabelHasTheProgramAndNoSecret(t *testing.T) {
	for script, want := range map[string]string{
		"/usr/local/bin/backup.sh --password hunter": "backup.sh",
		"PW=hunter pg_dump db":                       "pg_dump",
		`PW="a hunter" KEY='b; hunter' run`:          "run",
		`PW=a\ hunter run`:                           "run",
		"PW=$(cat hunter) run":                       "run",
		"PW=$(echo $(a) hunter) run":                 "",
		`PW="$(echo " hunter ")" run`:                "",
		"PW=`echo hunter b` run":                     "",
		"PW=${A:-a hunter} run":                      "run",
		"PW=(a hunter) run":                          "",
		"cd /srv/hunter 2>&1 && exec ./sync":         "sync",
		"[ -x /usr/bin/a ] && /usr/bin/a hunter":     "a",
		"test -e /run/x || (cd / && run-parts b)":    "run-parts",
		"if [ -x a ]; then nice b; fi":               "b",
		"env PW=hunter $HOME/bin/report>/dev/null":   "",
		"env PW=hunter $HOME/bin/report >/dev/null":  "report",
		"env -u hunter a":                            "",
		"flock -n /run/hunter /opt/backup.sh":        "backup.sh",
		"flock /run/hunter -c 'a hunter'":            "flock",
		"timeout -k 5 1h /opt/x.sh hunter":           "x.sh",
		"timeout --signal hunter 5 a":                "timeout",
		"cd /x && sudo -u hunter /opt/b":             "b",
		"sudo -p hunter a":                           "sudo",
		"/usr/bin/env python3 hunter":                "python3",
		"/usr/bin/nice -n 19 ionice -c3 b.py":        "b.py",
		"sleep 600":                                  "sleep",
		"sleep 1 # a; hunter":                        "sleep",
		"$RUN hunter":                                "",
		"'unclosed hunter":                           "",
	} {
		if got := program(script); got != want {
			t.Errorf("the program of %s is %q, want %q", script, got, want)
		}
	}
	jobs := mustParse(t, "BATON_NAME=named\n@daily a\n@daily /bin/b c\n@daily $X", Options{}).Jobs
	if got := jobs[0].Label + "|" + jobs[1].Label + "|" + jobs[2].Label; got != "|b (tab:3)|tab:4" {
		t.Errorf("the labels are %q", got)
	}
	long := cron.Job{Label: label(strings.Repeat("a", 40), "/"+strings.Repeat("é\n\xff", 500), 1e6)}
	if err := long.Validate(); err != nil {
		t.Error(err)
	}
}

func TestMailGoesOnlyToAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"":                        `[] "" 0`,
		"MAILTO=ops\nMAILTO=\"\"": `[] "" 0`,
		"mailto = root, a+b@c.test d\nMAILFROM=e": `["root" "a+b@c.test" "d"] "e" 0`,
		"MAILTO=On Call <ops@c.test>":             `["ops@c.test"] "" 0`,
		"MAILTO=ops,|/bin/sh,/etc/passwd,-oQ,a:b": `["ops"] "" 1`,
		"MAILTO=a\vBcc:b\nMAILFROM=-C/tmp/x":      `[] "" 2`,
		"MAILFROM=a\nMAILFROM=a,b":                `[] "" 1`,
	} {
		table := mustParse(t, text+"\n@daily a", Options{})
		if got := fmt.Sprintf("%q %q %d", table.Jobs[0].Mail.To, table.Jobs[0].Mail.From, len(table.Warnings)); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestSizesOfOutputToKeep(t *testing.T) {
	for text, want := range map[string]int{"": 0, "off": 0, "100": 100, "64K": 64 << 10, "64 KiB": 64 << 10, "256kb": 256 << 10} {
		if got := mustParse(t, "BATON_KEEP_OUTPUT="+text+"\n@daily a", Options{}).Jobs[0].KeepOutput; got != want {
			t.Errorf("%q is %d bytes, want %d", text, got, want)
		}
	}
}
