package profile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/trace"
	"sync"
	"time"
)

// FlightOptions adjusts a [Flight].
type FlightOptions struct {
	// Window is how much of the recent past to keep. The default is 10 s.
	Window time.Duration
	// Budget is about the most bytes of trace to keep, and comes before Window.
	// The default is 8 MiB.
	Budget int64
}

// A Flight is a flight recorder: it keeps the last seconds of this process's
// execution trace in memory, to dump when something goes wrong. That memory is
// on the heap, and grows until the window is full. A Flight is safe for
// concurrent use.
type Flight struct {
	mu       sync.Mutex
	recorder *trace.FlightRecorder
}

// StartFlight starts a flight recorder. A process can have only one; for a
// second, the error is [ErrBusy].
func StartFlight(opts FlightOptions) (*Flight, error) {
	if opts.Window < 0 || opts.Budget < 0 {
		return nil, errors.New("profile: FlightOptions.Window or FlightOptions.Budget is negative")
	}
	recorder := trace.NewFlightRecorder(trace.FlightRecorderConfig{
		MinAge:   cmp.Or(opts.Window, 10*time.Second),
		MaxBytes: uint64(cmp.Or(opts.Budget, 8<<20)),
	})
	if recorder.Start() != nil {
		return nil, fmt.Errorf("profile: the flight recorder is %w in this process", ErrBusy)
	}
	return &Flight{recorder: recorder}, nil
}

// Dump saves what is in memory as a capture named after the event, with one
// file, "worker-0.flight.trace". Recording goes on.
func (f *Flight) Dump(dir Dir, event string) (*Capture, error) {
	return Record(context.Background(), dir, event, func(context.Context) error { return nil }, dumper{f})
}

// Recorder returns a recorder of the kind "flight.trace", which dumps the flight
// recorder as a capture ends. With it a driver dumps every worker at once.
func (f *Flight) Recorder() Recorder { return dumper{f} }

// Close stops recording, and frees the memory.
func (f *Flight) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recorder != nil {
		f.recorder.Stop()
		f.recorder = nil
	}
}

type dumper struct{ *Flight }

func (dumper) Kind() string { return "flight.trace" }

func (d dumper) Start(_ context.Context, w io.Writer) (func(context.Context) error, error) {
	return func(context.Context) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.recorder == nil {
			return errors.New("the flight recorder is closed")
		}
		_, err := d.recorder.WriteTo(w)
		return err
	}, nil
}
