package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/millrace/millrace/profile"
)

const recorderNames = "cpu, heap, allocs, mutex, block, goroutine, trace, perf or nsys"

var goRecorders = map[string]profile.Recorder{
	"cpu":       profile.CPU(),
	"heap":      profile.Heap(),
	"allocs":    profile.Allocs(),
	"mutex":     profile.Mutex(),
	"block":     profile.Block(10 * time.Microsecond),
	"goroutine": profile.Goroutines(),
	"trace":     profile.Trace(),
}

// An engine is what answers a worker's queries: this program, or the user's command.
type engine struct {
	recorder profile.Recorder
	run      func(context.Context, query) error
	close    func() error
}

func startEngine(ctx context.Context, p plan) (*engine, error) {
	if len(p.Command) > 0 {
		return startCommand(ctx, p)
	}
	e := &engine{recorder: goRecorders[p.Recorder], run: answer, close: func() error { return nil }}
	if p.Recorder == "perf" {
		e.recorder = profile.Perf(os.Getpid(), profile.PerfOptions{})
	}
	return e, nil
}

func startCommand(ctx context.Context, p plan) (*engine, error) {
	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	var process *profile.Process
	if p.Recorder == "nsys" {
		process, err = profile.LaunchNsys(ctx, cmd, profile.NsysOptions{})
	} else {
		process, err = profile.LaunchPerf(cmd, profile.PerfOptions{})
	}
	if err != nil {
		return nil, err
	}
	return &engine{recorder: process, close: process.Close, run: func(ctx context.Context, q query) error {
		fmt.Fprintln(input, q.name) // the command may have closed its input
		select {
		case <-time.After(p.For):
		case <-process.Done(): // the capture says so, if it failed or is needed again
		case <-ctx.Done():
		}
		return context.Cause(ctx)
	}}, nil
}
