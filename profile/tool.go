package profile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/proctree"
)

// killDelay is how long a process gets between SIGTERM and SIGKILL.
const killDelay = 5 * time.Second

// A Process is a program that was launched once under perf or nsys. It is the
// [Recorder] of that program, for any number of captures.
type Process struct {
	Recorder
	child    *child
	shutdown func() error // may be nil
	once     sync.Once
	err      error
}

// Done is closed when the program has ended.
func (p *Process) Done() <-chan struct{} { return p.child.done }

// Close ends the program and its descendants, with SIGTERM and then SIGKILL, and
// waits for it. If it had already ended, the error says whether it failed.
func (p *Process) Close() error {
	p.once.Do(func() {
		ended, err := p.child.ended()
		tree := proctree.New(p.child.cmd.Process.Pid)
		if !ended {
			_, _ = tree.Processes() // so that it knows those that shutdown may orphan
		}
		if p.shutdown != nil {
			if shutdownErr := p.shutdown(); !ended {
				err = shutdownErr
			}
		}
		if !ended {
			p.child.terminate(tree)
		}
		if err != nil {
			p.err = fmt.Errorf("profile: %w", err)
		}
	})
	return p.err
}

// A child is a process that is being waited for.
type child struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // once done is closed
}

// startChild starts cmd, whose failure will be put down to the named program.
func startChild(program string, cmd *exec.Cmd) (*child, error) {
	if cmd.WaitDelay == 0 {
		cmd.WaitDelay = time.Second // a descendant may keep its output open
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			c.err = fmt.Errorf("%s: %w", program, err)
		}
	}()
	return c, nil
}

// ended reports whether the process has ended and, if so, how.
func (c *child) ended() (bool, error) {
	select {
	case <-c.done:
		return true, c.err
	default:
		return false, nil
	}
}

func (c *child) terminate(tree *proctree.Tree) {
	signal := func(sig syscall.Signal) (anyLeft bool) {
		members, _ := tree.Processes() // an error means that none is left
		for _, m := range members {
			_ = syscall.Kill(m.PID, sig) // it may have just ended
		}
		return len(members) > 0
	}
	deadline := time.Now().Add(killDelay)
	for left := signal(syscall.SIGTERM); left && time.Now().Before(deadline); left = signal(0) {
		time.Sleep(5 * time.Millisecond)
	}
	signal(syscall.SIGKILL)
	_ = c.cmd.Process.Kill()
	<-c.done
}

// complaint adds to the error of a tool the end of what it printed.
func complaint(err error, output []byte) error {
	const longest = 2000
	output = bytes.TrimSpace(output[max(0, len(output)-longest):])
	if err == nil || len(output) == 0 {
		return err
	}
	return fmt.Errorf("%w: %s", err, output)
}

// withScratch gives a tool a folder on local disk from its start to its stop.
// Tools seek in their reports, and are slow on shared storage.
func withScratch(start func(scratch string) (stop func(context.Context) error, err error)) (func(context.Context) error, error) {
	scratch, err := os.MkdirTemp("", "millrace-profile-")
	if err != nil {
		return nil, err
	}
	stop, err := start(scratch)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	return func(ctx context.Context) error { return errors.Join(stop(ctx), os.RemoveAll(scratch)) }, nil
}

func copyFile(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

// supervised is the recorder of a program that may end before a capture does.
type supervised struct {
	Recorder
	program *child
}

func (s supervised) Start(ctx context.Context, w io.Writer) (func(context.Context) error, error) {
	if ended, err := s.program.ended(); ended {
		return nil, errors.Join(errors.New("the program has ended"), err)
	}
	stop, err := s.Recorder.Start(ctx, w)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		err := stop(ctx)
		_, crash := s.program.ended()
		if err != nil || crash == nil {
			return errors.Join(err, crash)
		}
		return fmt.Errorf("%w: %w", ErrCutShort, crash)
	}, nil
}
