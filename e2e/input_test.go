//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestTheHostsZoneIsReadRightlyOrRefused(t *testing.T) {
	t.Parallel()
	c := onFiles(t, lease)
	next := func(zone string, args ...string) *testenv.Process {
		c.Env = []string{"TZ=" + zone}
		return c.Baton(append([]string{"cron", "next", "--from=2027-01-01", "--count=1"}, args...)...)
	}
	// A zone file of version 1, with no transitions and one type, nine hours east.
	file := writeFile(t, "TZif"+strings.Repeat("\x00", 32)+"\x00\x00\x00\x01\x00\x00\x00\x04\x00\x00\x7e\x90\x00\x00JST\x00")
	for zone, offset := range map[string]string{"Asia/Tokyo": "+09:00", ":Asia/Tokyo\r": "+09:00", ":" + file: "+09:00", "": "Z", "UTC0": "Z"} {
		assertContains(t, next(zone, "0 9 * * *").Stdout(), "T09:00:00"+offset)
	}
	for _, zone := range []string{"JST-9", "CET-1CEST,M3.5.0,M10.5.0/3", "GMT0BST", "Europe/Stokholm", file + "-missing", writeFile(t, "text")} {
		assertOneLine(t, next(zone, "0 9 * * *"), 2, "TZ", "such as")
	}
	assertContains(t, next("JST-9", "--zone=Asia/Tokyo", "0 9 * * *").Stdout(), "T09:00:00+09:00")
	assertEqual(t, "the exit code for a schedule that needs no zone", next("JST-9", "@every 1h").ExitCode(), 0)
	assertOneLine(t, c.Baton("cron", "run", "--group=g", "--schedule=@daily", "true"), 2, `TZ is "JST-9"`)
}

func TestSeveralCrontabsAreReadTogether(t *testing.T) {
	t.Parallel()
	c, log := onFiles(t, endless), newHookLog(t)
	first := writeFile(t, "WHO=first\nBATON_NAME=one\n* * * * * ? -n "+log.note("$WHO")+"\n@yearly true\n")
	second := filepath.Join(t.TempDir(), "with,comma")
	testenv.Must(t, os.WriteFile(second, []byte("BATON_NAME=two\n* * * * * ? "+log.note("second$WHO")+"\n@yearly true\n"), 0o600))
	config := writeFile(t, fmt.Sprintf("crontab: [%q, %q]\n", first, second))

	shown := c.Baton("cron", "next", "--crontab", first, "--crontab", second).Stdout()
	assertEqual(t, "the number of jobs in\n"+shown, strings.Count(shown, "\n"), 4)
	assertContains(t, shown, first, second)
	assertOneLine(t, c.Baton("cron", "next", "--crontab", first, "--crontab", filepath.Dir(first)+"/./"+filepath.Base(first)), 2, "the same file")
	assertOneLine(t, c.Baton("cron", "next", "--crontab", first, "--crontab", writeFile(t, "BATON_NAME=one\n@daily true")), 2, first, "named one too")

	joinCron(c, "a", nil, "--config", config)
	testenv.Wait(t, "a job of each file", func() bool {
		return slices.Contains(log.lines(), "a first") && slices.Contains(log.lines(), "a second")
	})
}

func TestARepeatThatWouldDropAValueIsRefused(t *testing.T) {
	t.Parallel()
	c := onFiles(t, lease)
	for want, args := range map[string][]string{
		"--on-active is given twice": {"--on-active=true", "--on-active", "false"},
		"--config is given twice":    {"--config", writeFile(t, "id: a"), "--config", writeFile(t, "lease: 5s")},
		`the key "zone" twice`:       {"--metadata=zone=a", "--metadata=zone=b"},
		`the key "rack" twice`:       {"--config", writeFile(t, "metadata: {rack: a, rack: b}")},
	} {
		assertOneLine(t, c.Baton(slices.Concat([]string{"run", "--group=g"}, args, []string{"--", "true"})...), 2, want)
	}
	same := c.Baton("run", "--group=g", "--group=g", "--store", c.Store, "--", "echo", "--id=a", "--id=b")
	assertEqual(t, "the output", same.Stdout(), "--id=a --id=b\n")
}

func TestSubmittedLinesMayEndInAnyWayButMustExist(t *testing.T) {
	t.Parallel()
	c := onZooKeeper(t, endless).Cluster
	// Under one key, the same lines give the same IDs.
	want := task(c, "submit", "--key=k", "--lines", writeFile(t, "one\ntwo\nthree\n")).Stdout()
	assertEqual(t, "the number of tasks", len(strings.Fields(want)), 3)
	for _, text := range []string{"one\rtwo\rthree\r", "\ufeffone\r\n\rtwo\n\nthree"} {
		assertEqual(t, "the tasks", task(c, "submit", "--key=k", "--lines", writeFile(t, text)).Stdout(), want)
	}
	for _, text := range []string{"", "\ufeff \r\n\n"} {
		assertOneLine(t, task(c, "submit", "--lines", writeFile(t, text)), 2, "no task was submitted")
	}
}
