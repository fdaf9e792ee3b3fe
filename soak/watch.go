package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/cgroup"
	"github.com/millrace/millrace/internal/proctree"
	"github.com/millrace/millrace/internal/seconds"
	"github.com/millrace/millrace/soak/internal/measure"
)

// Watch samples process pid and its descendants, in any language, until
// Options.Duration is over. It fails if the process ends sooner; with no Duration,
// the end of the process or of ctx is the end of the run. It never signals the
// process, even at a limit. The error is as for [Run].
func Watch(ctx context.Context, pid int, opts Options) (Report, error) {
	if err := opts.validate(false); err != nil {
		return Report{}, err
	}
	processes := measure.NewProcesses(pid, !opts.ExcludeChildren)
	live, _, err := processes.List()
	if err != nil {
		return Report{}, fmt.Errorf("soak: process %d: %w", pid, err)
	}
	root := live[slices.IndexFunc(live, func(p proctree.Process) bool { return p.PID == pid })]
	opts.Name = cmp.Or(opts.Name, root.Name)
	s, err := newWatch(ctx, opts, processes, cgroup.Of(pid))
	if err != nil {
		return Report{}, err
	}
	s.watch(ctx, nil, func() {
		if _, _, err := processes.List(); errors.Is(err, proctree.ErrGone) && opts.Duration > 0 {
			s.endWith(Inconclusive, "the process ended after %s of %s", formatDuration(s.pace().elapsed), formatDuration(opts.Duration))
		} else if err != nil {
			s.end(ending{})
		}
	})
	return s.close()
}

// WatchCommand starts cmd in a process group of its own, and watches it as [Watch]
// does until it exits. An exit status other than 0 fails the run. However the run ends,
// what is left of the command gets SIGTERM and, five seconds later, SIGKILL;
// if memory or a disk is running out, SIGKILL follows at once.
func WatchCommand(ctx context.Context, cmd *exec.Cmd, opts Options) (Report, error) {
	if err := opts.validate(false); err != nil {
		return Report{}, err
	}
	opts.Name = cmp.Or(opts.Name, filepath.Base(cmd.Path))
	cmd.WaitDelay = cmp.Or(cmd.WaitDelay, time.Second) // a child that it leaves may hold its output open
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setpgid = !cmd.SysProcAttr.Setsid
	if err := cmd.Start(); err != nil {
		return Report{}, fmt.Errorf("soak: %w", err)
	}
	exited := make(chan struct{})
	var exit error
	go func() {
		exit = cmd.Wait()
		close(exited)
	}()
	processes := measure.NewProcesses(cmd.Process.Pid, !opts.ExcludeChildren)
	grace := patience
	stop := sync.OnceFunc(func() { terminate(processes, grace, exited) })
	defer stop()

	s, err := newWatch(ctx, opts, processes, cgroup.Of(cmd.Process.Pid))
	if err != nil {
		return Report{}, err
	}
	s.watch(ctx, exited, func() {
		select {
		case <-exited:
			if exit != nil && !errors.Is(exit, exec.ErrWaitDelay) {
				s.endWith(Inconclusive, "the command failed after %s: %v", formatDuration(s.pace().elapsed), exit)
			}
			s.end(ending{})
		default:
		}
	})
	if slices.ContainsFunc(s.history.Tracks, func(t track) bool { return t.RanOut != nil }) {
		grace = 0
	}
	stop() // before the journal is synced, since memory may be running out
	return s.close()
}

// terminate ends a command's process group, and any descendant that has left it.
func terminate(processes *measure.Processes, grace time.Duration, exited <-chan struct{}) {
	signal := func(s syscall.Signal, wait time.Duration) {
		processes.SignalGroup(s)
		for deadline := time.Now().Add(wait); processes.Alive() && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond) // nothing tells of the end of another's child
		}
	}
	signal(syscall.SIGTERM, grace)
	signal(syscall.SIGKILL, patience)
	<-exited
}

func newWatch(ctx context.Context, opts Options, processes *measure.Processes, group *cgroup.Group) (*session, error) {
	s, err := newSession(ctx, opts, group, allProbes(opts, processes, group, false))
	if err != nil {
		return nil, fmt.Errorf("soak: %w", err)
	}
	return s, nil
}

// watch samples until the run ends. It calls check, which may end it, at each tick and when exited is closed.
func (s *session) watch(ctx context.Context, exited <-chan struct{}, check func()) {
	var timeUp <-chan time.Time
	if s.opts.Duration > 0 {
		timeUp = time.After(s.opts.Duration - s.offset)
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for s.ending == nil {
		select {
		case a := <-s.answers:
			s.receive(a)
		case <-timer.C:
			s.tick()
			if check(); s.ending == nil {
				s.sampleDue(s.stations)
			}
			timer.Reset(s.nextTick())
		case <-exited:
			s.checkOOM()
			check()
		case <-timeUp:
			s.sampleAll()
			s.checkOOM()
			check()
			s.end(ending{})
		case <-ctx.Done():
			s.cancelled(ctx)
		}
	}
	s.record(event{Time: seconds.Duration(s.pace().elapsed)})
	s.explainAll()
	s.announce()
}
