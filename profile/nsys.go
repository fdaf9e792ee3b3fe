package profile

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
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

// nsysTimeout bounds the wait for a program to be launched, and for its session to shut down.
const nsysTimeout = time.Minute

// LaunchNsys starts cmd under NVIDIA Nsight Systems, in a session of its own, and
// returns once nsys has launched it. Each capture is an nsys start and an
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
	target := cmd.Path
	cmd.Args = slices.Concat([]string{program, "launch", "--session-new=" + n.name}, opts.LaunchArgs, []string{target}, cmd.Args[min(1, len(cmd.Args)):])
	cmd.Path = program
	if n.launcher, err = startChild(target, cmd); err != nil {
		return nil, fmt.Errorf("profile: %w", err)
	}
	p := &Process{Recorder: supervised{n, n.launcher}, child: n.launcher, shutdown: n.shutdown}
	if err := n.awaitLaunch(ctx); err != nil {
		_ = p.Close() // it would only repeat err
		return nil, fmt.Errorf("profile: launching under nsys: %w", err)
	}
	return p, nil
}

type nsysSession struct {
	program, name string
	env           []string // commands find a session through TMPDIR, so all get that of the launch
	startArgs     []string
	launcher      *child // nsys launch, which ends with the program's status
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

// state returns the session's state, such as Idle, Launched or Collection, or ""
// if there is no such session.
func (n *nsysSession) state(ctx context.Context) (string, error) {
	table, err := n.run(ctx, "sessions", "list")
	for line := range strings.Lines(string(table)) {
		// The columns are ID, TIME, STATE, LAUNCH and NAME.
		if f := strings.Fields(line); len(f) >= 3 && f[len(f)-1] == n.name {
			return f[len(f)-3], nil
		}
	}
	return "", err
}

// awaitLaunch waits for more than the session, which is listed before its program starts.
func (n *nsysSession) awaitLaunch(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, nsysTimeout, fmt.Errorf("nothing was launched in %v", nsysTimeout))
	defer cancel()
	return shareddir.Poll(ctx, time.Second, func() (bool, error) {
		if ended, err := n.launcher.ended(); ended {
			return false, cmp.Or(err, errors.New("the program has ended"))
		}
		state, err := n.state(ctx)
		return state == "Launched", err
	})
}

func (*nsysSession) Kind() string { return "nsys-rep" }

func (n *nsysSession) Start(ctx context.Context, w io.Writer) (func(context.Context) error, error) {
	return withScratch(func(scratch string) (func(context.Context) error, error) {
		report := filepath.Join(scratch, "report")
		output := "--output=" + strings.ReplaceAll(report, "%", "%%") // nsys expands % patterns
		_, err := n.run(ctx, slices.Concat([]string{"start", "--session=" + n.name, output}, n.startArgs)...)
		return func(ctx context.Context) error {
			said, err := n.stop(ctx)
			if err != nil {
				return err
			}
			return complaint(copyFile(w, report+".nsys-rep"), said)
		}, err
	})
}

// stop returns, with what nsys said, once the report is complete. If the program
// has ended, nsys has stopped by itself and refuses to be told; the report is
// then complete once the launcher has ended.
func (n *nsysSession) stop(ctx context.Context) ([]byte, error) {
	said, err := n.run(ctx, "stop", "--session="+n.name)
	if err == nil {
		return said, nil
	}
	if state, _ := n.state(ctx); state == "Collection" || state == "Launched" {
		return nil, err
	}
	select {
	case <-n.launcher.done:
		return []byte(err.Error()), nil
	case <-ctx.Done():
		return nil, err
	}
}

func (n *nsysSession) shutdown() error {
	ctx, cancel := context.WithTimeout(context.Background(), nsysTimeout)
	defer cancel()
	_, err := n.run(ctx, "shutdown", "--session="+n.name, "--kill=sigterm")
	return err
}
