package profile_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/proctree"
	"github.com/millrace/millrace/internal/shareddir"
	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
)

func needPerf(t *testing.T) {
	t.Helper()
	if out, err := exec.Command("perf", "record", "-B", "-N", "--no-bpf-event", "-o", filepath.Join(t.TempDir(), "probe"), "true").CombinedOutput(); err != nil {
		t.Skipf("perf cannot record here: %v\n%s", err, out)
	}
}

func underPerf(t *testing.T) *shell {
	t.Helper()
	needPerf(t)
	return launchShell(t, func(cmd *exec.Cmd) (*profile.Process, error) { return profile.LaunchPerf(cmd, profile.PerfOptions{}) })
}

// commandsIn returns what perf itself says ran during a capture.
func commandsIn(t *testing.T, c *profile.Capture) string {
	t.Helper()
	out, err := exec.Command("perf", "script", "-F", "comm", "-i", onDisk(t, c, "worker-0.perf.data")).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

const spinAwk = "awk 'BEGIN { for (i = 0; i < 2000000; i++) x += i }'"

func TestPerfRecordsAProgramThatIsNotGoTwice(t *testing.T) {
	s := underPerf(t)
	programs, commands := []string{"awk", "md5sum"}, []string{spinAwk, "head -c 40000000 /dev/zero | md5sum"}
	for i, c := range profiletest.TestRecorder(t, s, func(i int) { s.run(commands[i]) }) {
		if got := commandsIn(t, c); strings.Count(got, programs[i]) < 5 || strings.Contains(got, programs[1-i]) {
			t.Errorf("capture %d holds\n%.300s", i, got)
		}
	}
	tree := proctree.New(s.pid)
	if members, _ := tree.Processes(); len(members) != 2 {
		t.Errorf("before Close there are %v", members)
	}
	if err := s.Close(); err != nil {
		t.Error(err)
	}
	if members, _ := tree.Processes(); len(members) != 0 {
		t.Errorf("after Close there are %v", members)
	}
}

func TestPerfKeepsTheProfileOfAProgramThatCrashes(t *testing.T) {
	if got := commandsIn(t, underPerf(t).crashDuringCapture(t, spinAwk)); !strings.Contains(got, "awk") {
		t.Errorf("the capture holds\n%.300s", got)
	}
}

// A scheduler that preempts a job signals all its processes, perf among them.
func TestPerfThatIsTerminatedKeepsWhatItHas(t *testing.T) {
	s := underPerf(t)
	c, err := profile.Record(t.Context(), profiletest.NewDir(), "q", func(ctx context.Context) error {
		s.run(spinAwk)
		members, _ := proctree.New(os.Getpid()).Processes()
		for _, m := range members {
			if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", m.PID)); string(name) == "perf\n" {
				return errors.Join(syscall.Kill(m.PID, syscall.SIGTERM), awaitEnd(ctx, proctree.New(m.PID)))
			}
		}
		return errors.New("perf is not running")
	}, s)
	if !errors.Is(err, profile.ErrCutShort) || !strings.Contains(commandsIn(t, c), "awk") {
		t.Error(err)
	}
}

func TestPerfThatCannotStartSaysWhy(t *testing.T) {
	needPerf(t)
	r := profile.Perf(os.Getpid(), profile.PerfOptions{Args: []string{"-e", "no-such-event"}})
	if _, err := profile.Record(t.Context(), profiletest.NewDir(), "q", nothing, r); err == nil || !strings.Contains(err.Error(), "no-such-event") {
		t.Error(err)
	}
}

func TestPerfDoesNotOutliveAKilledAgent(t *testing.T) {
	agent, awaitRecording := spawn(t, "perf", t.TempDir(), underPerf(t).pid)
	if err := awaitRecording(); err != nil {
		t.Fatal(err)
	}
	tree := proctree.New(agent.Process.Pid)
	if members, _ := tree.Processes(); len(members) < 2 {
		t.Fatalf("perf is not among %v", members)
	}
	if err := errors.Join(agent.Process.Kill(), awaitEnd(t.Context(), tree)); err != nil {
		t.Error(err)
	}
}

func awaitEnd(ctx context.Context, tree *proctree.Tree) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return shareddir.Poll(ctx, time.Second, func() (bool, error) {
		members, _ := tree.Processes()
		return len(members) == 0, nil
	})
}
