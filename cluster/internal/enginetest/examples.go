//go:build engines

package enginetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/soak"
)

// Swept is what the example sweep prints.
type Swept struct {
	Primes, Failures, Preemptions int
	OutOfMemory                   int `json:"out_of_memory"`
	Resumed                       int `json:"inputs_resumed"`
}

// A sweep with [SweepFlags] finds SweepPrimes in SweepInputs.
const (
	SweepPrimes = 455_052_511
	SweepInputs = 20
)

// SweepFlags are for some seconds of work in one worker. The inputs are long and make one chunk, so that whatever
// befalls the worker finds an input in its hand to charge.
func SweepFlags(dir string) []string {
	inputs := strconv.Itoa(SweepInputs)
	return []string{"-below=1e10", "-inputs=" + inputs, "-chunk=" + inputs, "-workers=1", "-dir=" + dir, "-json"}
}

// FreezeWorker suspends a job's only worker once it has a result, so that the job cannot end before the test has
// done what it means to, however long that takes.
func FreezeWorker(tb testing.TB, dir string) {
	tb.Helper()
	Await(tb, "the first result", func() bool {
		job, err := cluster.Open(nil, dir)
		if err != nil {
			return false
		}
		p, _ := job.Progress()
		return p.Done > 0
	})
	// The engines run in the test's own process namespace, and a worker's program is in its job directory.
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline") // The pattern is well formed.
	for _, path := range commands {
		command, _ := os.ReadFile(path) // A process may have ended.
		if pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path))); bytes.HasPrefix(command, []byte(dir+"/")) && syscall.Kill(pid, syscall.SIGSTOP) == nil {
			return
		}
	}
	tb.Fatalf("no worker of %s runs", dir)
}

// Trained is what the example trainsoak prints.
type Trained struct {
	Members  []cluster.Peer
	Images   int
	Profiles string
}

// Trainsoak runs that example, given -json and -out, and checks that each trainer ran every epoch. It asks for no
// verdict, which after a short soak on a machine that the engines share would be a matter of chance.
func Trainsoak(tb testing.TB, cmd *exec.Cmd, out string, epochs int) (got Trained) {
	tb.Helper()
	printed, status := cmd.Output()
	var report soak.Report
	stored, err := os.ReadFile(filepath.Join(out, "report.json"))
	if err := errors.Join(err, json.Unmarshal(printed, &got), json.Unmarshal(stored, &report)); err != nil {
		tb.Fatalf("%v: %v: %s", status, err, printed)
	}
	if (status == nil) != (report.Err() == nil) || len(report.Subjects) != len(got.Members)+1 {
		tb.Errorf("trainsoak ended with %v and %s, and reports %v", status, printed, report)
	}
	for _, subject := range report.Subjects {
		if len(subject.Failures) > 0 || strings.HasPrefix(subject.Name, "trainer") && subject.Iterations != epochs {
			tb.Errorf("%s ran %d epochs: %v", subject.Name, subject.Iterations, subject.Failures)
		}
	}
	return got
}
