package profile_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
)

// standIn returns a copy of the scripted nsys, since a module zip keeps no file
// modes, and a folder for its state.
func standIn(t *testing.T) (program, state string) {
	t.Helper()
	state = t.TempDir()
	program = filepath.Join(state, ".nsys")
	if out, err := exec.Command("install", "-m", "700", "testdata/nsys", program).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program, state
}

// launchNsys launches sleep under the stand-in.
func launchNsys(t *testing.T, fault string) (p *profile.Process, cmd *exec.Cmd, state string, err error) {
	t.Helper()
	program, state := standIn(t)
	cmd = exec.Command("sleep", "600")
	cmd.Env = append(os.Environ(), "NSYS_STATE="+state, "NSYS_FAULT="+fault)
	p, err = profile.LaunchNsys(t.Context(), cmd, profile.NsysOptions{Program: program, LaunchArgs: []string{"--trace=cuda,nvtx"}, StartArgs: []string{"--sample=none"}})
	if err == nil {
		t.Cleanup(func() { _ = p.Close() })
	}
	return p, cmd, state, err
}

func TestNsysLaunchesOnceAndRecordsEachCapture(t *testing.T) {
	scratch := filepath.Join(t.TempDir(), "100%host")
	if err := os.Mkdir(scratch, 0o700); err != nil {
		t.Fatal(err)
	}
	p, cmd, state, err := launchNsys(t, "")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", scratch)
	for _, c := range profiletest.TestRecorder(t, p, func(int) {}) {
		if got, err := c.ReadFile("worker-0.nsys-rep"); string(got) != fmt.Sprintln("report of process", cmd.Process.Pid) {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if err := p.Close(); err != nil || cmd.ProcessState == nil {
		t.Errorf("the program outlived Close: %v", err)
	}
	calls, _ := os.ReadFile(filepath.Join(state, ".calls"))
	left, _ := os.ReadDir(scratch)
	if got := strings.ReplaceAll(string(calls), "sessions\n", ""); got != "launch\nstart\nstop\nstart\nstop\nshutdown\n" || len(left) > 0 {
		t.Errorf("nsys was told to\n%sand left %v", got, left)
	}
}

func TestNsysFailuresAreNotAcknowledgedAsSuccess(t *testing.T) {
	for fault, want := range map[string]string{
		"launch": "launching under nsys",
		"start":  "cannot start: nsys start: exit status 1: The agent connection was lost.",
		"stop":   "nsys stop: exit status 1: The agent connection was lost.",
		"import": "Importer error",
	} {
		p, _, _, err := launchNsys(t, fault)
		if err == nil {
			_, err = profile.Record(t.Context(), profiletest.NewDir(), "q", nothing, p)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fault, err, want)
		}
	}
}

func TestNsysKeepsTheReportOfAProgramThatCrashes(t *testing.T) {
	program, state := standIn(t)
	t.Setenv("NSYS_STATE", state)
	s := launchShell(t, func(cmd *exec.Cmd) (*profile.Process, error) {
		return profile.LaunchNsys(t.Context(), cmd, profile.NsysOptions{Program: program})
	})
	s.crashDuringCapture(t, "true")
}

// This needs Nsight Systems on the PATH, but no GPU.
func TestRealNsys(t *testing.T) {
	if _, err := exec.LookPath("nsys"); err != nil {
		t.Skip(err)
	}
	s := launchShell(t, func(cmd *exec.Cmd) (*profile.Process, error) {
		return profile.LaunchNsys(t.Context(), cmd, profile.NsysOptions{LaunchArgs: []string{"--trace=osrt"}})
	})
	// callsIn returns what nsys itself says was called during a capture.
	callsIn := func(c *profile.Capture) string {
		out, err := exec.Command("nsys", "stats", "--report=osrt_sum", onDisk(t, c, "worker-0.nsys-rep")).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return string(out)
	}
	calls, commands := []string{"nanosleep", "fread"}, []string{"sleep 0.2", "head -c 40000000 /dev/zero | md5sum"}
	for i, c := range profiletest.TestRecorder(t, s, func(i int) { s.run(commands[i]) }) {
		if got := callsIn(c); !strings.Contains(got, calls[i]) || strings.Contains(got, calls[1-i]) {
			t.Errorf("capture %d holds\n%s", i, got)
		}
	}
	if got := callsIn(s.crashDuringCapture(t, commands[0])); !strings.Contains(got, calls[0]) {
		t.Errorf("the capture of a crash holds\n%s", got)
	}
}
