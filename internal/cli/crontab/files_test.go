//go:build linux || darwin

package crontab

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folderOf(t *testing.T, files map[string]string) string {
	folder := t.TempDir()
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	return folder
}

func TestAFolderIsReadByCronsRulesForNames(t *testing.T) {
	folder := folderOf(t, map[string]string{
		"b_2": "@daily second", "A-1": "\ufeffA=1\r\nMAILTO=ops\r\nBATON_OVERLAP=skip\r\n@daily first\r\n", "comments": "# none\n", "empty": "",
		".placeholder": "bad", "b_2~": "bad", "#b_2#": "bad", "b_2.dpkg-old": "bad", "b_2.rpmsave": "bad", "backup.cron": "bad",
	})
	must(t, os.Mkdir(folder+"/below", 0o700))
	must(t, syscall.Mkfifo(folder+"/pipe", 0o600))
	must(t, os.Symlink("missing", folder+"/dangling"))
	must(t, os.Symlink(folderOf(t, map[string]string{"x.txt": "@daily third"})+"/x.txt", folder+"/link"))
	table, err := Read([]string{folder}, Options{})
	must(t, err)
	var labels, skipped []string
	for _, job := range table.Jobs {
		labels = append(labels, strings.ReplaceAll(job.Label, folder, ""))
	}
	for _, warning := range table.Warnings {
		skipped = append(skipped, filepath.Base(strings.Fields(warning)[0]))
	}
	if !slices.Equal(labels, []string{"first (/A-1:4)", "second (/b_2:1)", "third (/link:1)"}) || !slices.Equal(skipped, []string{"backup.cron", "below", "dangling", "pipe"}) {
		t.Fatalf("the jobs are %q, and the warnings %q", labels, table.Warnings)
	}
	if second := table.Jobs[1]; len(second.Env)+len(second.Mail.To)+len(second.Overlap) > 0 {
		t.Errorf("one file's settings have reached the next: %+v", second)
	}
	for want, paths := range map[string][]string{
		"the same file":      {folder, folder + "/b_2"},
		"not a regular file": {folder + "/pipe"},
		"no such file":       {folder + "/missing"},
		"backup.cron: line":  {folder + "/backup.cron"},
	} {
		if _, err := Read(paths, Options{Again: true}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", paths, err, want)
		}
	}
}

func TestRootRunsNoFileOfAFolderThatOthersCanWrite(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the rule is for root")
	}
	folder := folderOf(t, map[string]string{"open": "@daily root a", "given": "@daily root b", "safe": "@daily root c"})
	must(t, os.Chmod(folder+"/open", 0o664))
	must(t, os.Chown(folder+"/given", 1, 1))
	table, err := Read([]string{folder}, Options{System: true})
	if must(t, err); len(table.Jobs) != 1 || table.Jobs[0].Script != "c" || len(table.Warnings) != 2 {
		t.Errorf("got %+v", table)
	}
}
