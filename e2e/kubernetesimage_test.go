//go:build linux && cluster

package e2e

import (
	"crypto/x509"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestKubernetesImageIsValidAndRuns(t *testing.T) {
	t.Parallel()
	testenv.NeedServer(t)
	folder, binary := t.TempDir(), testenv.Build(t, "cmd/baton")
	build := func(name, setting string) string {
		archive := filepath.Join(folder, name)
		mustRun(t, exec.Command("sh", "-c", setting+`; exec "$@"`, "sh", testenv.Source("scripts/build-image"), archive, binary, runtime.GOARCH, "1.2.3+git"))
		return archive
	}
	archive := build("image.tar", "umask 022")

	// skopeo checks each digest as it copies, and umoci that of the unpacked layer.
	layout, bundle := filepath.Join(folder, "layout")+":1.2.3_git", filepath.Join(folder, "bundle")
	mustRun(t, exec.Command("skopeo", "--insecure-policy", "copy", "oci-archive:"+archive+":1.2.3_git", "oci:"+layout))
	mustRun(t, exec.Command("skopeo", "--insecure-policy", "copy", "docker-archive:"+archive+":baton:1.2.3_git", "dir:"+filepath.Join(folder, "docker")))
	assertContains(t, mustRun(t, exec.Command("skopeo", "inspect", "oci:"+layout)), `"Architecture": "`+runtime.GOARCH+`"`, `"Os": "linux"`)
	mustRun(t, exec.Command("umoci", "unpack", "--rootless", "--image", layout, bundle))
	mustRun(t, exec.Command("cmp", archive, build("again.tar", "umask 077; export TZ=Asia/Tokyo")))

	var image struct {
		Config struct {
			User            string
			Env, Entrypoint []string
		}
	}
	testenv.Must(t, json.Unmarshal([]byte(mustRun(t, exec.Command("skopeo", "inspect", "--config", "oci:"+layout))), &image))
	assertEqual(t, "the user", image.Config.User, "65532:65532")
	root := filepath.Join(bundle, "rootfs")
	authorities, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
	testenv.Must(t, err)
	assertEqual(t, "that the image has authorities", x509.NewCertPool().AppendCertsFromPEM(authorities), true)

	// As a runtime would: with /proc and /dev/null, as the image's user, with no capability.
	run := func(args ...string) *testenv.Process {
		const script = `set -e; mkdir -p "$0/proc" "$0/dev"; touch "$0/dev/null"; mount --bind /dev/null "$0/dev/null"; mount -t proc proc "$0/proc"
			exec unshare --map-user=65532 --map-group=65532 --root="$0" "$@"`
		cmd := exec.Command("unshare", slices.Concat(
			[]string{"--map-root-user", "--mount", "--pid", "--kill-child", "sh", "-c", script, root}, image.Config.Entrypoint, args)...)
		cmd.Env = image.Config.Env
		return testenv.Start(t, cmd)
	}
	address := testenv.FreeAddress(t)
	sidecar := []string{"run", "--store=file:///tmp/store", "--group=web", "--no-health", "--http", address}
	member := run(sidecar...)
	testenv.AwaitStatus(t, "http://"+address+"/active", 200)
	testenv.Must(t, syscall.Kill(testenv.Children(member.PID())[0], syscall.SIGTERM))
	assertEqual(t, "the exit code", member.ExitCode(), 0)
	assertContains(t, mustSucceed(t, run("cron", "next", "--zone=Europe/Paris", "30 2 * * *")), "02:30")
	assertRefused(t, run(append(sidecar, "--on-standby=true")...), 2, "--on-standby needs /bin/sh")
	assertRefused(t, run("cron", "run", "--store=file:///tmp/store", "--group=jobs", "--schedule=* * * * *", "--on-failure=true", "--", "baton"), 2, "--on-failure needs /bin/sh")
}

func mustSucceed(t *testing.T, p *testenv.Process) string {
	t.Helper()
	assertEqual(t, "the exit code", p.ExitCode(), 0)
	return p.Stdout()
}
