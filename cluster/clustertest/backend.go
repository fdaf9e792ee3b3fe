package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/engine"
	"github.com/millrace/millrace/cluster/internal/sim"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/shareddir"
)

// Options configures a Backend. The zero value is a small cluster on which nothing goes wrong and nothing takes time.
type Options struct {
	// Nodes is the cluster. Nil means node-0 to node-3, each with 4 CPUs and 16 GiB.
	Nodes []placement.Node
	// PullDelay is how long a node takes to get the image, which it does once: see [Backend.Preload]. StartDelay is
	// how long each process then takes to start. Both vary by up to half either way.
	PullDelay, StartDelay time.Duration
	// Grace is the time from SIGTERM to SIGKILL. Zero means 30 s.
	Grace time.Duration
	// Requeue has the engine itself restart what it preempts, as Slurm and Kubernetes do. Otherwise the driver does.
	Requeue bool

	// Script holds faults, each of which strikes at its time.
	Script []Fault
	// FaultEvery is the mean time from when a process is placed until a random fault strikes it. Zero means never.
	FaultEvery time.Duration
	// Kinds is what random faults are drawn from. Nil means all but FullDisk. Nodes that they take away come back after
	// FaultEvery. If the cluster has spot nodes, only those are preempted at random.
	Kinds []Kind
	// Seed fixes each process's delays and its random fault.
	Seed uint64

	// Commands holds what [cluster.Exec] runs in the place of each program. Any other program is not found.
	Commands map[string]Stub
}

// A Stub stands in for a program. args starts with the program's name, and env holds what Exec adds to the environment.
type Stub func(ctx context.Context, args, env []string, stdin io.Reader, stdout io.Writer) error

type storage = sim.Storage

// Backend is a cluster.Backend in memory. Job directories are in memory too, under the names that Options.Dir gives
// them, so pass the Backend to [cluster.Open].
type Backend struct {
	storage
	opts    Options
	engine  *engine.Engine
	hasSpot bool
	full    atomic.Int64 // the FullDisk faults in force
	closed  context.Context
	close   context.CancelFunc
	wg      sync.WaitGroup

	mu      sync.Mutex
	living  map[*process]bool
	images  map[string]time.Time // when each node has, or will have, the image
	outages map[string]int       // the faults that keep work off each node
	scratch string               // on disk, if a task has asked for a directory
}

var _ cluster.Backend = (*Backend)(nil)

// New returns a backend, whose script starts now. It panics if the options are not valid.
func New(opts Options) *Backend {
	if opts.Nodes = slices.Clone(opts.Nodes); len(opts.Nodes) == 0 {
		for i := range 4 {
			opts.Nodes = append(opts.Nodes, placement.Node{Name: fmt.Sprint("node-", i), Resources: cluster.Resources{CPU: 4, Memory: 16 << 30}})
		}
	}
	if len(opts.Kinds) == 0 {
		opts.Kinds = []Kind{Preempt, OutOfMemory, Crash, Hang, Partition, NodeLoss, Drain}
	}
	opts.Grace = cmp.Or(opts.Grace, 30*time.Second)
	b := &Backend{opts: opts, living: map[*process]bool{}, images: map[string]time.Time{}, outages: map[string]int{}}
	b.hasSpot = slices.ContainsFunc(opts.Nodes, func(n placement.Node) bool { return n.Spot })
	b.storage = sim.NewStorage(shareddir.Memory().WithFault(b.checkSpace), b.realDir)
	b.closed, b.close = context.WithCancel(context.Background())
	var err error
	if b.engine, err = engine.New(opts.Nodes, b.run); err != nil {
		panic("clustertest: " + err.Error())
	}
	for _, f := range opts.Script {
		b.check(f)
		b.after(f.At, func() { b.Inject(f) })
	}
	return b
}

// after calls f after d, unless the backend is closed first.
func (b *Backend) after(d time.Duration, f func()) {
	timer := time.AfterFunc(d, f)
	context.AfterFunc(b.closed, func() { timer.Stop() })
}

func (b *Backend) checkSpace(path string) error {
	if b.full.Load() > 0 {
		return &os.PathError{Op: "write", Path: path, Err: syscall.ENOSPC}
	}
	return nil
}

// realDir returns the directory on disk that stands for one in memory.
func (b *Backend) realDir(path string) (_ string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.scratch == "" {
		if b.scratch, err = os.MkdirTemp("", "clustertest-"); err != nil {
			return "", err
		}
	}
	dir := filepath.Join(b.scratch, filepath.FromSlash(path))
	return dir, os.MkdirAll(dir, 0o700)
}

// Close kills every process, waits for their tasks to return, and removes what [cluster.Worker.Dir] put on disk.
// Close the jobs first.
func (b *Backend) Close() error {
	b.mu.Lock()
	b.close()
	b.mu.Unlock()
	b.wg.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return os.RemoveAll(b.scratch)
}

// Nodes returns the nodes that are not lost or draining.
func (b *Backend) Nodes(context.Context) ([]placement.Node, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.opts.Nodes), func(n placement.Node) bool { return b.outages[n.Name] > 0 }), nil
}

// Start queues a launch. If it can never fit, the error holds a *placement.UnfitError.
func (b *Backend) Start(_ context.Context, l cluster.Launch) error {
	if l.Run == nil {
		return errors.New("clustertest: the launch has no function to run")
	}
	return b.engine.Start(l)
}

// Watch yields the status of each of the job's processes, and then every change.
func (b *Backend) Watch(ctx context.Context, job cluster.JobRef) iter.Seq2[cluster.Status, error] {
	return b.engine.Watch(ctx, job.ID)
}

// Stop ends a process, and the rest of its group.
func (b *Backend) Stop(_ context.Context, p cluster.Process) error {
	b.engine.Stop(p)
	return nil
}

// Remove stops the job's processes, and waits for them.
func (b *Backend) Remove(ctx context.Context, job cluster.JobRef) error {
	return b.engine.Remove(ctx, job.ID)
}

// Placed returns the number of processes that hold a place on a node.
func (b *Backend) Placed() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.living)
}

// Preload has every node that matches the role's selector pull the image, and returns once all have it.
func (b *Backend) Preload(ctx context.Context, role placement.Role) error {
	var longest time.Duration
	for _, node := range b.opts.Nodes {
		if node.Matches(role.Selector) {
			longest = max(longest, b.pull(node.Name))
		}
	}
	return shareddir.Sleep(ctx, longest)
}

// pull returns how long it is until a node has the image.
func (b *Backend) pull(node string) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.opts.PullDelay > 0 && b.images[node].IsZero() {
		b.images[node] = time.Now().Add(vary(b.random(node), b.opts.PullDelay))
	}
	return max(time.Until(b.images[node]), 0)
}
