package clustertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/engine"
	"github.com/millrace/millrace/cluster/internal/sim"
)

const exitKilled = 137

var errKilled = errors.New("the process was killed")

// process is one life of a simulated process.
type process struct {
	*engine.Run
	rank   atomic.Int64
	dead   atomic.Bool
	faults chan Kind
}

func (p *process) strike(kind Kind) {
	if kind != Preempt && kind != Drain && kind != Partition {
		p.dead.Store(true)
	}
	select {
	case p.faults <- kind:
	default: // Those that it has are enough to end it.
	}
}

func (p *process) checkAlive(string) error {
	if p.dead.Load() {
		return errKilled
	}
	return nil
}

// run is the engine's callback. stopped ends when the engine wants the process gone.
func (b *Backend) run(stopped context.Context, r *engine.Run) engine.End {
	p := &process{Run: r, faults: make(chan Kind, 8)}
	p.rank.Store(int64(r.Index))
	b.mu.Lock()
	if b.closed.Err() != nil {
		b.mu.Unlock()
		return engine.End{State: cluster.Rejected, Reason: "the backend is closed"}
	}
	b.wg.Add(1)
	if b.living[p] = true; b.outages[r.Node.Name] > 0 { // The node went between the placement and now.
		p.strike(Drain)
	}
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.living, p)
		b.wg.Done()
	}()

	random := b.random(r.JobNumber, r.Process.Launch, r.Role, r.Index, r.Restarts)
	starting := time.NewTimer(b.pull(r.Node.Name) + vary(random, b.opts.StartDelay))
	defer starting.Stop()
	defer b.doom(p, random)()
	select {
	case <-stopped.Done():
		return engine.End{State: cluster.Stopped}
	case <-b.closed.Done():
		return engine.End{State: cluster.Lost}
	case kind := <-p.faults:
		return b.endOf(kind)
	case <-starting.C:
	}
	r.Started()
	return b.live(stopped, p)
}

// live runs a process that has started.
func (b *Backend) live(stopped context.Context, p *process) engine.End {
	ctx, terminate := context.WithCancel(b.closed)
	ctx = sim.With(ctx, sim.Process{
		Node: p.Node.Name, Fault: p.checkAlive, Exec: b.exec, Go: b.wg.Go, Root: sim.Root(b),
		Die: func(outOfMemory bool) {
			if outOfMemory {
				p.strike(OutOfMemory)
			} else {
				p.strike(Crash)
			}
		},
		Ranked: func(rank int) { p.rank.Store(int64(rank)) },
	})
	exited := make(chan error, 1)
	b.wg.Go(func() {
		defer terminate()
		exited <- p.Launch.Run(ctx, p.Process)
	})
	kill := func(end engine.End) engine.End {
		p.dead.Store(true)
		terminate()
		return end
	}

	var killing <-chan time.Time // from SIGTERM on
	signalled := engine.End{State: cluster.Stopped, ExitCode: exitKilled}
	signal := func() {
		if terminate(); killing == nil {
			killing = time.After(b.opts.Grace)
		}
	}
	for stop := stopped.Done(); ; {
		select {
		case err := <-exited:
			if p.dead.Load() { // The fault that killed it is on its way.
				continue
			}
			if end := exitOf(err); killing == nil || end.State != cluster.Preempted {
				return end
			}
			signalled.ExitCode = cluster.ExitTerminated
			return signalled
		case <-stop:
			stop = nil
			signal()
		case <-killing:
			return kill(signalled)
		case <-b.closed.Done():
			return kill(engine.End{State: cluster.Lost, ExitCode: exitKilled})
		case kind := <-p.faults:
			switch kind {
			case Preempt, Drain:
				signalled = b.endOf(kind)
				signal()
			case Hang:
				kill(signalled)
			case Partition:
				return b.endOf(kind)
			default:
				return kill(b.endOf(kind))
			}
		}
	}
}

func (b *Backend) endOf(kind Kind) engine.End {
	end := engine.End{State: cluster.Lost, ExitCode: exitKilled, Reason: "simulated " + kind.String()}
	switch kind {
	case Preempt, Drain:
		end.State, end.Requeue = cluster.Preempted, b.opts.Requeue
	case NodeLoss, Partition:
		end.Requeue = b.opts.Requeue
	case OutOfMemory:
		end.State = cluster.OutOfMemory
	case Crash:
		end.State, end.ExitCode = cluster.Failed, 2
	}
	return end
}

func exitOf(err error) engine.End {
	if err == nil {
		return engine.End{State: cluster.Done}
	}
	end := engine.End{State: cluster.Failed, ExitCode: 1, Reason: err.Error()}
	if exit, ok := errors.AsType[interface {
		error
		ExitCode() int
	}](err); ok {
		end.ExitCode = exit.ExitCode()
	}
	if end.ExitCode == cluster.ExitTerminated {
		end.State = cluster.Preempted
	}
	return end
}

func (b *Backend) exec(ctx context.Context, args, env []string, stdin io.Reader, stdout io.Writer) error {
	stub := b.opts.Commands[args[0]]
	if stub == nil {
		return cluster.Permanent(fmt.Errorf("no stub in clustertest.Options.Commands: %w", exec.ErrNotFound))
	}
	return stub(ctx, args, env, stdin, stdout)
}
