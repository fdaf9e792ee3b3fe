package profile

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/shareddir"
)

// NsysOptions adjusts [LaunchNsys].
type NsysOptions struct {
	// Program is the nsys executable. The default is "nsys".
	Program string
	// LaunchArgs are options of nsys launch, such as --trace=cuda,nvtx.
	LaunchArgs []string
	// StartArgs are options of nsys start, such as --sample=none.
	StartArgs []string
}

// nsysTimeout bounds the wait for a session to appear, and to shut down.
const nsysTimeout = time.Minute

// LaunchNsys starts cmd under NVIDIA Nsight Systems, in a session of its own, and
// returns once nsys lists that session. Each capture is an nsys start and an
// nsys stop, and its kind is "nsys-rep". It changes cmd's Path and Args. Close
// the Process, and do not wait for cmd.
func LaunchNsys(ctx context.Context, cmd *exec.Cmd, opts NsysOptions) (*Process, error) {
	program, err := exec.LookPath(cmp.Or(opts.Program, "nsys"))
	if err == nil {
		program, err = filepath.Abs(program) // cmd may have a directory of its own
	}
	if err = cmp.Or(err, cmd.Err); err != nil {
		return nil, fmt.Errorf("profile: %w", err)
	}
	n := &nsysSession{program: program, name: "millrace" + rand.Text(), env: cmd.Env, startArgs: opts.StartArgs}
	cmd.Args = slices.Concat([]string{program, "launch", "--session-new=" + n.name}, opts.LaunchArgs, []string{cmd.Path}, cmd.Args[min(1, len(cmd.Args)):])
	cmd.Path = program
	c, err := startChild(cmd)
	if err != nil {
		return nil, fmt.Errorf("profile: %w", err)
	}
	p := &Process{Recorder: supervised{n, c}, child: c, shutdown: n.shutdown}
	if err := n.awaitSession(ctx, c); err != nil {
		_ = p.Close() // it would only repeat err
		return nil, fmt.Errorf("profile: launching under nsys: %w", err)
	}
	return p, nil
}

type nsysSession struct {
	program, name string
	env           []string // commands find a session through TMPDIR, so all get that of the launch
	startArgs     []string
}

func (n *nsysSession) run(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, n.program, args...)
	cmd.Env, cmd.WaitDelay = n.env, time.Second
	output, err := cmd.CombinedOutput()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) { // nsys may leave a daemon holding its output
		return nil, complaint(fmt.Errorf("nsys %s: %w", args[0], cmp.Or(context.Cause(ctx), err)), output)
	}
	return output, nil
}

func (n *nsysSession) awaitSession(ctx context.Context, launcher *child) error {
	ctx, cancel := context.WithTimeoutCause(ctx, nsysTimeout, fmt.Errorf("no session appeared in %v", nsysTimeout))
	defer cancel()
	return shareddir.Poll(ctx, time.Second, func() (bool, error) {
		if ended, err := launcher.ended(); ended {
			return false, cmp.Or(err, errors.New("the program has ended"))
		}
		sessions, err := n.run(ctx, "sessions", "list")
		return bytes.Contains(sessions, []byte(n.name)), err
	})
}

func (*nsysSession) Kind() string { return "nsys-rep" }

func (n *nsysSession) Start(ctx context.Context, w io.Writer) (func(context.Context) error, error) {
	scratch, err := os.MkdirTemp("", "millrace-nsys-")
	if err != nil {
		return nil, err
	}
	report := filepath.Join(scratch, "report")
	output := "--output=" + strings.ReplaceAll(report, "%", "%%") // nsys expands % patterns
	if _, err := n.run(ctx, slices.Concat([]string{"start", "--session=" + n.name, output}, n.startArgs)...); err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	return func(ctx context.Context) error {
		said, err := n.run(ctx, "stop", "--session="+n.name) // it returns once the report is written
		if err == nil {
			err = complaint(copyFile(w, report+".nsys-rep"), said)
		} else if _, statErr := os.Stat(report + ".nsys-rep"); statErr == nil {
			// nsys stops by itself when the program ends, and gives no sign that
			// its report is complete. It may be the only one, so it stays.
			return fmt.Errorf("%w; nsys left %s.nsys-rep on this worker, which may be incomplete", err, report)
		}
		return errors.Join(err, os.RemoveAll(scratch))
	}, nil
}

func (n *nsysSession) shutdown() error {
	ctx, cancel := context.WithTimeout(context.Background(), nsysTimeout)
	defer cancel()
	_, err := n.run(ctx, "shutdown", "--session="+n.name, "--kill=sigterm")
	return err
}
