package profile

import (
	"context"
	"fmt"
	"io"
	"runtime/pprof"
	"runtime/trace"
	"sync/atomic"
)

// CPU records this process's CPU profile, as "cpu.pprof". A process can take
// only one at a time, so if the program is taking its own, Start fails with [ErrBusy].
func CPU() Recorder { return cpuRecorder{} }

type cpuRecorder struct{}

func (cpuRecorder) Kind() string { return "cpu.pprof" }

func (cpuRecorder) Start(_ context.Context, w io.Writer) (func(context.Context) error, error) {
	watched := &tripwire{Writer: w}
	if pprof.StartCPUProfile(watched) != nil {
		return nil, fmt.Errorf("the CPU profiler is %w in this process", ErrBusy)
	}
	return func(context.Context) error {
		// A profile is written only when it stops. If ours has been, the one
		// that StopCPUProfile would end now is somebody else's.
		if watched.written.Load() {
			return fmt.Errorf("%w: the program called StopCPUProfile", ErrCutShort)
		}
		pprof.StopCPUProfile()
		return nil
	}, nil
}

// A tripwire notes that it was written to.
type tripwire struct {
	io.Writer
	written atomic.Bool
}

func (t *tripwire) Write(p []byte) (int, error) {
	t.written.Store(true)
	return t.Writer.Write(p)
}

// Trace records this process's execution trace, as "trace", for go tool trace.
// If the program is taking its own, Start fails with [ErrBusy]. It can run
// beside a [Flight].
func Trace() Recorder { return traceRecorder{} }

type traceRecorder struct{}

func (traceRecorder) Kind() string { return "trace" }

func (traceRecorder) Start(_ context.Context, w io.Writer) (func(context.Context) error, error) {
	if trace.Start(w) != nil {
		return nil, fmt.Errorf("the execution tracer is %w in this process", ErrBusy)
	}
	return func(context.Context) error {
		if !trace.IsEnabled() {
			return fmt.Errorf("%w: the program called trace.Stop", ErrCutShort)
		}
		trace.Stop()
		return nil
	}, nil
}
