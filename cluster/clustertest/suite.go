package clustertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/sim"
	"github.com/millrace/millrace/internal/shareddir"
)

// SuiteOptions says what [TestBackend] may ask of an engine.
type SuiteOptions struct {
	// Dir is a directory that all nodes share. Empty means a temporary one.
	Dir string
	// Resources is what each process asks for. The engine must have room for three at once. The zero value is one CPU.
	Resources cluster.Resources
	// Timeout limits each test. Zero means five minutes.
	Timeout time.Duration
	// Preempt has the engine preempt a running process, and leaves room for it to run again. Nil skips those tests.
	Preempt func(ctx context.Context, running cluster.Status) error
	// MemoryLimit is a Resources.Memory to ask for, such that a process which takes twice as much is killed. Zero skips
	// that test.
	MemoryLimit int64
	// Ephemeral says that the engine lives in the Backend value, so that a second one knows nothing of the first's
	// processes. Each test then opens only one.
	Ephemeral bool
}

// TestBackend checks that a backend keeps the promises of [cluster.Backend], and that jobs and groups work on it. open
// returns a backend for the engine, as a new driver would make it. The tests run in parallel, but for those of
// preemption. For real processes, TestMain must call [ServeIfWorker].
func TestBackend(t *testing.T, open func(*testing.T) cluster.Backend, opts SuiteOptions) {
	t.Helper()
	for _, test := range []struct {
		name  string
		run   func(*trial)
		alone bool
	}{
		{"PreemptedJobLosesOnlyTheInputInHand", testPreemptedJob, true},
		{"PreemptedGroupRestartsTogether", testPreemptedGroup, true},
		{"ProcessesLearnWhoTheyAre", testIdentity, false},
		{"ExitStatusIsReported", testExitStatus, false},
		{"RepeatedStartMakesNoSecondCopy", testRepeatedStart, false},
		{"StopSendsSIGTERM", testStop, false},
		{"RemoveEndsAllAndAllowsMore", testRemove, false},
		{"WhatIsUnknownIsNoError", testUnknown, false},
		{"JobDeliversInOrder", testJob, false},
		{"CommandsRun", testCommands, false},
		{"CrashIsChargedToItsInput", testCrash, false},
		{"OutOfMemoryHasItsOwnBudget", testOutOfMemory, false},
		{"DriverAttachesLater", testAttach, false},
		{"OnlookerCancels", testCancel, false},
		{"GroupRestartsAfterACrash", testGroup, false},
		{"ServersRunUntilStopped", testServers, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			if !test.alone {
				t.Parallel()
			} else if opts.Preempt == nil {
				t.Skip("SuiteOptions.Preempt is not set")
			}
			test.run(newTrial(t, open, opts))
		})
	}
}

// trial is one test of the suite.
type trial struct {
	*testing.T
	SuiteOptions
	ctx     context.Context
	backend cluster.Backend
	reopen  func() cluster.Backend
	base    string
	dir     *shareddir.Dir // at base
	ref     cluster.JobRef // for bare processes
}

func newTrial(t *testing.T, open func(*testing.T) cluster.Backend, opts SuiteOptions) *trial {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(opts.Timeout, 5*time.Minute))
	t.Cleanup(cancel)
	r := &trial{T: t, SuiteOptions: opts, ctx: ctx, backend: open(t)}
	r.reopen = func() cluster.Backend {
		if opts.Ephemeral {
			return r.backend
		}
		return open(t)
	}
	id := "t" + strings.ToLower(rand.Text()[:12])
	if root := sim.Root(r.backend); root != nil {
		r.base = "/" + id
		r.dir = root.Sub(r.base)
	} else {
		if opts.Dir == "" {
			opts.Dir = t.TempDir()
		}
		r.base = filepath.Join(opts.Dir, id+" é") // A path is text too.
		r.dir = shareddir.Disk(r.base)
		t.Cleanup(func() { _ = os.RemoveAll(r.base) }) // A process that is being stopped may still write there.
	}
	r.must(r.dir.Make("bare"))
	r.ref = cluster.JobRef{ID: id, Dir: r.dir.Path("bare")}
	return r
}

func (r *trial) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// until polls for something to happen.
func (r *trial) until(what string, done func() (bool, error)) {
	r.Helper()
	if err := shareddir.Poll(r.ctx, 100*time.Millisecond, done); err != nil {
		r.Fatalf("waiting until %s: %v", what, err)
	}
}
