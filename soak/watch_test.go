package soak_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/proctree"
	"github.com/millrace/millrace/soak"
)

func TestChildrenThatEndAsTheyAreMeasuredLeaveNoGap(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var sawChild bool
	report, _ := soak.WatchCommand(ctx, exec.Command("sh", "-c", "while :; do sleep 0.03 & sleep 0.001; wait; done"), soak.Options{
		Progress: func(p soak.Progress) {
			if sawChild = sawChild || p.Latest["processes"] > 1; sawChild && p.Samples >= 60 {
				cancel()
			}
		},
	})
	for _, s := range report.Subjects[0].Series {
		if len(s.Gaps) > 0 {
			t.Errorf("%s has the gaps %v", s.Name, s.Gaps)
		}
	}
}

func TestNothingOfACommandIsLeftAndAllOfItMayTidyUp(t *testing.T) {
	t.Parallel()
	needLinux(t)
	tidied := filepath.Join(t.TempDir(), "tidied")
	cmd := exec.Command("sh", "-c", `
		setsid sleep 600 &
		sh -c 'trap "sleep 0.1; : >\"\$0\"; exit" TERM; echo $1; while :; do sleep 0.05; done' "$0" $! &
		wait`, tidied)
	lines, output := io.Pipe()
	cmd.Stdout = output
	ctx, cancel := context.WithCancel(t.Context())
	var daemon int
	go func() {
		defer cancel()
		_, _ = fmt.Sscan(must(bufio.NewReader(lines).ReadString('\n')), &daemon)
	}()
	_, _ = soak.WatchCommand(ctx, cmd, soak.Options{}) // too short for a verdict
	if left, err := proctree.New(daemon).Processes(); daemon == 0 || !errors.Is(err, proctree.ErrGone) {
		t.Errorf("process %d: %v, %v", daemon, left, err)
	}
	must(os.Stat(tidied))
}

func TestACommandThatFailsDoesNotPass(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{"exit 3": "exit status 3", "kill -9 $$": "killed", "exit 0": ""} {
		_, err := soak.WatchCommand(t.Context(), exec.Command("sh", "-c", script), soak.Options{Every: time.Hour})
		wantText(t, err, "soak: failed: sh: ", want) // success so soon is inconclusive
	}
	if _, err := soak.WatchCommand(t.Context(), exec.Command("/no/such/program"), soak.Options{}); !errors.Is(err, os.ErrNotExist) {
		t.Error(err)
	}
}

func TestAWatchedProcessMustLastItsTime(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	check(t, cmd.Start())
	pid := cmd.Process.Pid
	_, err := soak.Watch(t.Context(), pid, soak.Options{Iterations: 5})
	wantText(t, err, "has no iterations")

	report, _ := soak.Watch(t.Context(), pid, soak.Options{Duration: 50 * time.Millisecond})
	if s := report.Subjects[0]; s.Name != "sleep" || s.Elapsed < 50*time.Millisecond || len(s.Failures) > 0 {
		t.Error(report)
	}

	_, err = soak.Watch(t.Context(), pid, soak.Options{Duration: time.Hour, Progress: func(soak.Progress) { _ = cmd.Process.Kill() }})
	wantText(t, err, "the process ended after")
	wantText(t, cmd.Wait(), "killed")
	_, err = soak.Watch(t.Context(), pid, soak.Options{})
	wantText(t, err, "no such process")
}
