package main

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace/millrace/examples/internal/cli"
)

// envMain makes the test binary the program.
const envMain = "WATCH_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(envMain) != "" {
		main()
	}
	os.Exit(m.Run())
}

// A process is the real program, watching a script whose first line of output is its process id.
type process struct {
	*exec.Cmd
	lines  *bufio.Scanner // of standard error
	script int
}

func start(t *testing.T, script string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.CommandContext(t.Context(), os.Args[0], append(args, "-for", "1h", "sh", "-c", script)...)}
	p.Env, p.Stdin = append(os.Environ(), envMain+"=1"), strings.NewReader("piped\n")
	stdout, outErr := p.StdoutPipe()
	stderr, err := p.StderrPipe()
	// Nothing reads standard output, as when Ctrl-C has ended a tee.
	if err := errors.Join(outErr, err, p.Start(), stdout.Close()); err != nil {
		t.Fatal(err)
	}
	p.lines = bufio.NewScanner(stderr)
	if p.script, err = strconv.Atoi(p.line()); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *process) line() string {
	p.lines.Scan()
	return p.lines.Text()
}

// end sends a signal, and checks that it ends both the program and the script.
func (p *process) end(t *testing.T, s os.Signal) {
	t.Helper()
	if err := errors.Join(p.Process.Signal(s), p.Wait()); p.ProcessState.ExitCode() != cli.Interrupted {
		t.Errorf("after %v: %v", s, err)
	}
	if syscall.Kill(p.script, syscall.SIGKILL) == nil {
		t.Errorf("after %v the script was still running", s)
	}
}

func TestEachSignalEndsTheCommandAndLeavesAReport(t *testing.T) {
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		if s == syscall.SIGHUP && signal.Ignored(s) {
			continue
		}
		out := t.TempDir()
		start(t, "echo $$; exec sleep 600", "-out", out).end(t, s)
		if _, err := os.Stat(filepath.Join(out, "report.html")); err != nil {
			t.Errorf("after %v: %v", s, err)
		}
	}
}

func TestASecondCtrlCKillsACommandThatWillNotStop(t *testing.T) {
	p := start(t, "trap 'echo asked' TERM; echo $$; while :; do sleep 1; done 2>/dev/null")
	if err := p.Process.Signal(os.Interrupt); err != nil || p.line() != "asked" {
		t.Fatalf("the script was not asked to stop: %v", err)
	}
	p.end(t, os.Interrupt)
}

func TestTheCommandReadsWhatIsPipedIn(t *testing.T) {
	p := start(t, `echo $$; read -r line; echo "[$line]"; exec sleep 600`)
	if got := p.line(); got != "[piped]" {
		t.Errorf("it read %s", got)
	}
	p.end(t, os.Interrupt)
}
