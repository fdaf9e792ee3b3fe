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

	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
)

// A shell is a program under a tool, whose existing child runs the commands that it is sent.
type shell struct {
	*profile.Process
	pid int
	in  io.Writer
	out *bufio.Reader
}

func launchShell(t *testing.T, launch func(*exec.Cmd) (*profile.Process, error)) *shell {
	t.Helper()
	cmd := exec.Command("sh", "-c", "sh; exit $?")
	in, err1 := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	p, err := launch(cmd)
	if err := errors.Join(err1, err2, err); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	s := &shell{p, cmd.Process.Pid, in, bufio.NewReader(out)}
	s.run("true")
	return s
}

// run returns once the command has ended, or the shell has.
func (s *shell) run(command string) {
	fmt.Fprintln(s.in, command, ">/dev/null; echo over")
	for {
		if line, err := s.out.ReadString('\n'); line == "over\n" || err != nil {
			return
		}
	}
}

// crashDuringCapture makes the shell fail after a command, checks that this is
// reported, and returns the capture that was under way.
func (s *shell) crashDuringCapture(t *testing.T, command string) *profile.Capture {
	t.Helper()
	c, err := profile.Record(t.Context(), profiletest.NewDir(), "q", func(context.Context) error {
		s.run(command + "; exit 3")
		<-s.Done()
		return nil
	}, s)
	if !errors.Is(err, profile.ErrCutShort) || !strings.Contains(err.Error(), "sh: exit status 3") || len(c.Files) != 1 {
		t.Fatalf("got %v, %v", c.Files, err)
	}
	if _, err := profile.Record(t.Context(), profiletest.NewDir(), "q", nothing, s); err == nil || !strings.Contains(err.Error(), "has ended") || s.Close() == nil {
		t.Error(err)
	}
	return c
}

// onDisk copies a file of a capture to where a tool can read it.
func onDisk(t *testing.T, c *profile.Capture, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	data, err := c.ReadFile(name)
	if err := errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}
