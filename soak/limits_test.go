//go:build engines && linux

package soak_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/internal/cgroup"
	"github.com/millrace/millrace/soak"
)

// limited returns a wrapper that runs a command in a new cgroup of 512 MiB.
func limited(t *testing.T) []string {
	t.Helper()
	parent := cgroup.Self().Name()
	if _, err := os.Stat(filepath.Join(parent, "memory.limit_in_bytes")); err != nil {
		t.Skip("needs the memory controller of cgroup v1")
	}
	group := filepath.Join(parent, "soak-"+rand.Text())
	check(t, os.Mkdir(group, 0o700))
	t.Cleanup(func() { check(t, os.Remove(group)) })
	check(t, os.WriteFile(filepath.Join(group, "memory.limit_in_bytes"), []byte("512M"), 0))
	return []string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, group}
}

func TestALeakStopsBeforeARealMemoryLimit(t *testing.T) {
	// A run of a few iterations may end too soon to show a site, and then names the process.
	for bytes, cause := range map[int]string{mib: "hoard).keep", 20 * mib: "", 100 * mib: ""} {
		report := child{Iterations: 100_000, Bytes: bytes}.run(t, limited(t)...)
		wantCause(t, wantSeries(t, report, "memory_available", soak.OverLimit), cause)
	}
}

func TestALeakStopsBeforeARealDiskIsFull(t *testing.T) {
	dir := t.TempDir()
	report := child{Iterations: 100_000, Bytes: mib, Spill: dir, JournalDir: dir}.
		run(t, "unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=256m none "$0" && exec "$@"`, dir)
	wantCause(t, wantSeries(t, report, "disk_free:"+filepath.Base(dir), soak.OverLimit), "part-*")
}

func TestARealKillForMemoryIsNoticedAfterTheRestart(t *testing.T) {
	c, wrapper := child{Iterations: 30, Bytes: 1024 * mib, JournalDir: t.TempDir()}, limited(t)
	wantText(t, c.command(t, wrapper...).Run(), "killed")
	c.Bytes = 0
	wantText(t, c.run(t, wrapper...), "FAIL child: over-limit", "it was killed for lack of memory")
}

func TestAWatchedProcessHasTheLimitOfItsOwnGroup(t *testing.T) {
	args := append(limited(t), "python3", "-uc", "import time\nprint()\nkept = []\nwhile True: kept.append(b'x' * 2_000_000); time.sleep(0.01)")
	cmd := exec.Command(args[0], args[1:]...)
	entered := must(cmd.StdoutPipe())
	check(t, cmd.Start())
	must(entered.Read(make([]byte, 1)))
	report, _ := soak.Watch(t.Context(), cmd.Process.Pid, soak.Options{})
	_, _ = cmd.Process.Kill(), cmd.Wait()
	wantCause(t, wantSeries(t, report, "memory_available", soak.OverLimit), "python")
}
