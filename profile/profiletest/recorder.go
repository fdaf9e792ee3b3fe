package profiletest

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/millrace/millrace/internal/shareddir"
)

// A Recorder is a [profile.Recorder] of the kind "cpu.pprof", whose profile
// holds what was passed to Spend while it was recording. The zero value is ready
// to use. It is safe for concurrent use.
type Recorder struct {
	mu     sync.Mutex
	faults Faults
	spent  map[string]time.Duration // nil unless recording
}

// Faults are the ways in which a [Recorder] can misbehave.
type Faults struct {
	StartDelay, StopDelay time.Duration
	StartErr, StopErr     error
	// Content, if not nil, is written in the place of a profile. It may be empty.
	Content []byte
}

// SetFaults replaces the recorder's faults.
func (r *Recorder) SetFaults(f Faults) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = f
}

// Spend charges CPU time to the named function, if r is recording. It returns at once.
func (r *Recorder) Spend(function string, d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.spent != nil {
		r.spent[function] += d
	}
}

// Recording reports whether r has started, and not yet stopped.
func (r *Recorder) Recording() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.spent != nil
}

// Kind implements [profile.Recorder].
func (r *Recorder) Kind() string { return "cpu.pprof" }

// Start implements [profile.Recorder].
func (r *Recorder) Start(ctx context.Context, w io.Writer) (func(context.Context) error, error) {
	faults, _ := r.swap(nil)
	if err := act(ctx, faults.StartDelay, faults.StartErr); err != nil {
		return nil, err
	}
	r.swap(map[string]time.Duration{})
	return func(ctx context.Context) error {
		faults, spent := r.swap(nil)
		if err := act(ctx, faults.StopDelay, faults.StopErr); err != nil {
			return err
		}
		if faults.Content != nil {
			_, err := w.Write(faults.Content)
			return err
		}
		// Compressing would be most of the cost of a large fleet.
		return cpuProfile(spent).WriteUncompressed(w)
	}, nil
}

// swap replaces what has been spent, and returns it with the faults.
func (r *Recorder) swap(spent map[string]time.Duration) (Faults, map[string]time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spent, spent = spent, r.spent
	return r.faults, spent
}

func act(ctx context.Context, delay time.Duration, failure error) error {
	if delay > 0 {
		if err := shareddir.Sleep(ctx, delay); err != nil {
			return err
		}
	}
	return failure
}

func cpuProfile(spent map[string]time.Duration) *pprof.Profile {
	const period = 10 * time.Millisecond
	cpu := &pprof.ValueType{Type: "cpu", Unit: "nanoseconds"}
	p := &pprof.Profile{SampleType: []*pprof.ValueType{{Type: "samples", Unit: "count"}, cpu}, PeriodType: cpu, Period: int64(period)}
	for i, name := range slices.Sorted(maps.Keys(spent)) {
		function := &pprof.Function{ID: uint64(i + 1), Name: name}
		location := &pprof.Location{ID: uint64(i + 1), Line: []pprof.Line{{Function: function}}}
		p.Function, p.Location = append(p.Function, function), append(p.Location, location)
		p.Sample = append(p.Sample, &pprof.Sample{Location: []*pprof.Location{location}, Value: []int64{int64(spent[name] / period), int64(spent[name])}})
	}
	return p
}
