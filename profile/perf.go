package profile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/millrace/millrace/internal/proctree"
)

// PerfOptions adjusts [Perf] and [LaunchPerf].
type PerfOptions struct {
	// Program is the perf executable. The default is "perf".
	Program string
	// Args are options of perf record. The default is -g --user-callchains -F 999,
	// since a kernel may refuse its own stacks to all but root.
	Args []string
}

// Perf records a running process and its descendants, in any language, with
// Linux perf. Its kind is "perf.data", for perf report -i.
func Perf(pid int, opts PerfOptions) Recorder {
	opts.Program = cmp.Or(opts.Program, "perf")
	if opts.Args == nil {
		opts.Args = []string{"-g", "--user-callchains", "-F", "999"}
	}
	return &perfRecorder{pid: pid, opts: opts}
}

// LaunchPerf starts cmd, and returns it with [Perf] as its recorder. The program
// runs untouched between captures. Close the Process, and do not wait for cmd.
func LaunchPerf(cmd *exec.Cmd, opts PerfOptions) (*Process, error) {
	if _, err := exec.LookPath(cmp.Or(opts.Program, "perf")); err != nil {
		return nil, fmt.Errorf("profile: %w", err)
	}
	c, err := startChild(cmd.Path, cmd)
	if err != nil {
		return nil, fmt.Errorf("profile: %w", err)
	}
	return &Process{Recorder: supervised{Perf(cmd.Process.Pid, opts), c}, child: c}, nil
}

type perfRecorder struct {
	pid  int
	opts PerfOptions
}

func (*perfRecorder) Kind() string { return "perf.data" }

func (r *perfRecorder) Start(ctx context.Context, w io.Writer) (func(context.Context) error, error) {
	return withScratch(func(scratch string) (func(context.Context) error, error) {
		report := filepath.Join(scratch, "perf.data")
		run, err := r.attach(ctx, report)
		return func(ctx context.Context) error {
			if err := run.stop(ctx); err != nil && !run.interrupted() {
				return err
			}
			if err := copyFile(w, report); err != nil || !run.interrupted() || !r.targetLives() {
				return err
			}
			return fmt.Errorf("%w: %w", ErrCutShort, run.err)
		}, err
	})
}

func (r *perfRecorder) targetLives() bool {
	members, _ := proctree.New(r.pid).Processes() // an error means that none is left
	return len(members) > 0
}

// attach starts perf on the whole tree, as perf follows only the children that
// are born later. It fails if one of those listed has gone by the time it looks,
// so attach tries again for as long as the tree keeps changing.
func (r *perfRecorder) attach(ctx context.Context, report string) (run *perfRun, err error) {
	const attempts = 10
	var last []string
	for range attempts {
		members, listErr := proctree.New(r.pid).Processes()
		if listErr != nil {
			return nil, fmt.Errorf("process %d: %w", r.pid, listErr)
		}
		var pids []string
		for _, m := range members {
			pids = append(pids, strconv.Itoa(m.PID))
		}
		if slices.Equal(pids, last) {
			break
		}
		last = pids
		args := slices.Concat([]string{"record"}, r.opts.Args, []string{"--no-buildid-cache", "-o", report, "-p", strings.Join(pids, ",")})
		if run, err = startPerf(ctx, r.opts.Program, args); err == nil || ctx.Err() != nil {
			break
		}
	}
	return run, err
}

// A perfRun is one perf record. Its workload is cat, which perf starts once its
// events are on, and stops recording after. So an echo confirms the start, and
// the end of cat's input stops perf, even if that is because this process died.
type perfRun struct {
	*child
	input  io.Closer
	output bytes.Buffer
}

func startPerf(ctx context.Context, program string, args []string) (*perfRun, error) {
	run := &perfRun{}
	echoed := &echo{heard: make(chan struct{})}
	cmd := exec.Command(program, append(args, "--", "cat")...)
	cmd.Stdout, cmd.Stderr = echoed, &run.output
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	run.input = input
	if run.child, err = startChild(program, cmd); err != nil {
		return nil, err
	}
	_, _ = input.Write([]byte{0}) // if perf has gone, its status says more
	select {
	case <-echoed.heard:
		return run, nil
	case <-run.done:
		return nil, complaint(cmp.Or(run.err, errors.New("perf ended at once")), run.output.Bytes())
	case <-ctx.Done():
		return nil, cmp.Or(run.stop(ctx), context.Cause(ctx))
	}
}

func (run *perfRun) stop(ctx context.Context) error {
	_ = run.input.Close() // Wait closes it too
	select {
	case <-run.done:
	case <-ctx.Done():
		_ = run.cmd.Process.Kill()
		<-run.done
		return context.Cause(ctx)
	}
	return complaint(run.err, run.output.Bytes())
}

// interrupted reports whether perf ended by one of the signals that it raises
// only after completing its report. It also does so when its target has gone.
func (run *perfRun) interrupted() bool {
	exit, ok := errors.AsType[*exec.ExitError](run.err)
	if !ok {
		return false
	}
	status, _ := exit.Sys().(syscall.WaitStatus)
	return status.Signal() == syscall.SIGTERM || status.Signal() == syscall.SIGINT
}

// An echo waits for a zero byte, which perf's own messages never hold.
type echo struct {
	heard  chan struct{}
	closed bool
}

func (e *echo) Write(p []byte) (int, error) {
	if !e.closed && bytes.IndexByte(p, 0) >= 0 {
		e.closed = true
		close(e.heard)
	}
	return len(p), nil
}
