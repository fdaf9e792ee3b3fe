// Package local runs a job's workers as child processes of this program.
//
//	job, err := cluster.Submit(ctx, local.New(local.Options{}), task, inputs, cluster.Options{})
//
// Processes are admitted by the CPUs and memory that this machine or container really has, so jobs that share a
// Backend share the machine. Each gets GOMAXPROCS, GOMEMLIMIT and CUDA_VISIBLE_DEVICES to match what it asked for,
// and a TMPDIR of its own. When it ends, or this program does in any way, that directory is removed and all that the
// process started is killed, save what has left its session to become a daemon.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/engine"
	"github.com/millrace/millrace/cluster/placement"
)

// Options configures a Backend. The zero value is ready to use.
type Options struct {
	// Nodes divides the machine into nodes, or pretends that it is more than it is. Nil means one node, "local", with
	// all that this program may use.
	Nodes []placement.Node
	// Grace is the time from SIGTERM to SIGKILL. Zero means 25 s, a little more than a worker gives its task.
	Grace time.Duration
	// Logger hears of processes that are killed for memory. Nil is silent.
	Logger *slog.Logger
}

// Backend is a cluster.Backend for this machine. It holds nothing while no process runs, so it needs no closing.
type Backend struct {
	nodes  []placement.Node
	grace  time.Duration
	engine *engine.Engine
	memory memoryGuard
	err    error // of New, for every call to return
}

var _ cluster.Backend = (*Backend)(nil)

// New returns a backend. If the nodes are not valid, its methods say so.
func New(opts Options) *Backend {
	b := &Backend{nodes: slices.Clone(opts.Nodes), grace: cmp.Or(opts.Grace, 25*time.Second)}
	b.memory.logger, b.memory.declared = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), len(opts.Nodes) > 0
	var err error
	if len(b.nodes) == 0 {
		b.nodes = make([]placement.Node, 1)
		b.nodes[0], err = thisMachine()
	}
	if err == nil {
		b.engine, err = engine.New(b.nodes, b.run)
	}
	if err != nil {
		b.err = fmt.Errorf("local: %w", err)
	}
	return b
}

// Nodes returns [Options.Nodes], or this machine.
func (b *Backend) Nodes(context.Context) ([]placement.Node, error) {
	if b.err != nil {
		return nil, b.err
	}
	return slices.Clone(b.nodes), nil
}

// Start queues a launch. If it can never fit, the error holds a *placement.UnfitError.
func (b *Backend) Start(_ context.Context, l cluster.Launch) error {
	if b.err != nil {
		return b.err
	}
	if len(l.Command) == 0 {
		return errors.New("local: the launch has no command")
	}
	return b.engine.Start(l)
}

// Watch yields the status of each of the job's processes, and then every change.
func (b *Backend) Watch(ctx context.Context, job cluster.JobRef) iter.Seq2[cluster.Status, error] {
	if b.err != nil {
		return func(yield func(cluster.Status, error) bool) { yield(cluster.Status{}, b.err) }
	}
	return b.engine.Watch(ctx, job.ID)
}

// Stop ends a process, and the rest of its group.
func (b *Backend) Stop(_ context.Context, p cluster.Process) error {
	if b.err == nil {
		b.engine.Stop(p)
	}
	return b.err
}

// Remove stops the job's processes, and waits until they and their files have gone.
func (b *Backend) Remove(ctx context.Context, job cluster.JobRef) error {
	if b.err != nil {
		return b.err
	}
	return b.engine.Remove(ctx, job.ID)
}
