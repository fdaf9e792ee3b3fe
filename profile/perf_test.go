package profile_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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

// A shell is a program under perf whose existing child runs the commands that it is sent.
type shell struct {
	*profile.Process
	pid int
	in  io.Writer
	out *bufio.Reader
}

func launchShell(t *testing.T) *shell {
	t.Helper()
	needPerf(t)
	cmd := exec.Command("sh", "-c", "sh; exit $?")
	in, err1 := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	p, err := profile.LaunchPerf(cmd, profile.PerfOptions{})
	if err := errors.Join(err1, err2, err); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	s := &shell{p, cmd.Process.Pid, in, bufio.NewReader(out)}
	s.run("true")
	return s
}

func (s *shell) run(command string) {
	fmt.Fprintln(s.in, command, ">/dev/null; echo")
	_, _ = s.out.ReadString('\n')
}

// commandsIn returns what perf itself says ran during a capture.
func commandsIn(t *testing.T, c *profile.Capture) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "perf.data")
	data, err := c.ReadFile("worker-0.perf.data")
	if err := errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command("perf", "script", "-F", "comm", "-i", path).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

const spinAwk = "awk 'BEGIN { for (i = 0; i < 2000000; i++) x += i }'"

func TestPerfRecordsAProgramThatIsNotGoTwice(t *testing.T) {
	s := launchShell(t)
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
	s := launchShell(t)
	c, err := profile.Record(t.Context(), profiletest.NewDir(), "q", func(context.Context) error {
		s.run(spinAwk + "; exit 3")
		<-s.Done()
		return nil
	}, s)
	if !errors.Is(err, profile.ErrCutShort) || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(commandsIn(t, c), "awk") {
		t.Error(err)
	}
	if _, err := profile.Record(t.Context(), profiletest.NewDir(), "q", nothing, s); err == nil || !strings.Contains(err.Error(), "has ended") || s.Close() == nil {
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
	agent, awaitRecording := spawn(t, "perf", t.TempDir(), launchShell(t).pid)
	if err := awaitRecording(); err != nil {
		t.Fatal(err)
	}
	tree := proctree.New(agent.Process.Pid)
	if members, _ := tree.Processes(); len(members) < 2 {
		t.Fatalf("perf is not among %v", members)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := errors.Join(agent.Process.Kill(), shareddir.Poll(ctx, time.Second, func() (bool, error) {
		members, _ := tree.Processes()
		return len(members) == 0, nil
	})); err != nil {
		t.Error(err)
	}
}
