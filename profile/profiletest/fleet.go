package profiletest

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/millrace/millrace/internal/shareddir"
	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/internal/handle"
)

// NewDir returns an empty directory in memory.
func NewDir() profile.Dir { return profile.Dir(handle.Wrap(shareddir.Memory())) }

// Sever returns a view of dir, and a function after which every write through
// that view fails. To others, whoever uses the view has died.
func Sever(dir profile.Dir) (view profile.Dir, cut func()) {
	var severed atomic.Bool
	files := handle.Files(handle.Dir(dir)).WithFault(func(string) error {
		if severed.Load() {
			return errors.New("profiletest: cut off from the directory")
		}
		return nil
	})
	return profile.Dir(handle.Wrap(files)), func() { severed.Store(true) }
}

// A Fleet is workers, each with a real agent and a fake recorder. It is safe for
// concurrent use.
type Fleet struct {
	Dir       profile.Dir // in memory
	Recorders []*Recorder // by worker

	tb    testing.TB
	mu    sync.Mutex
	kills []func()
}

// NewFleet starts n workers, which stop when the test ends.
func NewFleet(tb testing.TB, n int) *Fleet {
	tb.Helper()
	f := &Fleet{Dir: NewDir(), tb: tb, kills: make([]func(), n)}
	for worker := range n {
		f.Recorders = append(f.Recorders, new(Recorder))
		f.Restart(worker)
	}
	tb.Cleanup(func() {
		for worker := range n {
			f.Kill(worker)
		}
	})
	return f
}

// Kill ends a worker as SIGKILL would: it writes nothing more. Its recorder's
// faults end with it.
func (f *Fleet) Kill(worker int) {
	if kill := f.swap(worker, nil); kill != nil {
		kill()
	}
}

// Restart kills a worker if it is running, and starts it with a new agent.
func (f *Fleet) Restart(worker int) {
	f.tb.Helper()
	f.Kill(worker)
	view, cut := Sever(f.Dir)
	agent, err := profile.Start(f.tb.Context(), view, worker, f.Recorders[worker])
	if err != nil {
		f.tb.Error(err)
		return
	}
	kill := func() {
		cut()
		f.Recorders[worker].SetFaults(Faults{}) // a dead process does not linger
		_ = agent.Close()                       // it complains of being cut off
	}
	if rival := f.swap(worker, kill); rival != nil {
		rival()
	}
}

func (f *Fleet) swap(worker int, kill func()) func() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kills[worker], kill = kill, f.kills[worker]
	return kill
}
