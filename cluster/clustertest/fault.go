package clustertest

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace/millrace/cluster/placement"
)

// A Fault is something that goes wrong. It strikes processes that are placed, whether or not they have started.
type Fault struct {
	// At is the time since [New], for a fault in [Options.Script].
	At   time.Duration
	Kind Kind
	// Rank and Role choose the processes, of any job: a job's worker or a group's member of that rank, or of every
	// rank for [AnyRank]. An empty Role is any.
	Rank int
	Role string
	// Node, if it is set, chooses all processes on that node instead.
	Node string
	// For is how long a node stays away, or the disk full. Zero means for good.
	For time.Duration
}

// AnyRank is the [Fault.Rank] that every process has.
const AnyRank = -1

// Kind is a kind of fault.
type Kind int

// The kinds of fault. NodeLoss and Drain strike the nodes of the chosen processes, with all else that is on them.
const (
	Preempt     Kind = iota // SIGTERM, and SIGKILL after the grace period
	OutOfMemory             // killed at once, for memory
	Crash                   // exits at once, with status 2
	Hang                    // does nothing more, though the engine says that it runs
	Partition               // runs on, though the engine says that it is lost
	NodeLoss                // the node vanishes, and comes back without the image
	Drain                   // the node takes no more work, and what it has is preempted
	FullDisk                // every write to a job directory fails
)

var kindNames = []string{"preemption", "out of memory", "crash", "hang", "partition", "node loss", "drain", "full disk"}

// String returns the kind's name in lower case.
func (k Kind) String() string {
	if k < 0 || int(k) >= len(kindNames) {
		return fmt.Sprintf("kind %d", int(k))
	}
	return kindNames[k]
}

// check panics on a fault that would silently do nothing.
func (b *Backend) check(f Fault) {
	if f.Kind < Preempt || f.Kind > FullDisk {
		panic(fmt.Sprintf("clustertest: there is no fault of %v", f.Kind))
	}
	if f.Node != "" && !slices.ContainsFunc(b.opts.Nodes, func(n placement.Node) bool { return n.Name == f.Node }) {
		panic(fmt.Sprintf("clustertest: there is no node %q", f.Node))
	}
}

// Inject makes a fault strike now, and returns how many processes it struck. It panics if there is no such node.
func (b *Backend) Inject(f Fault) int {
	b.check(f)
	return b.strike(f, func(p *process) bool {
		if f.Node != "" {
			return p.Node.Name == f.Node
		}
		return (f.Role == "" || f.Role == p.Role) && (f.Rank == AnyRank || int64(f.Rank) == p.rank.Load())
	})
}

func (b *Backend) strike(f Fault, chosen func(*process) bool) (struck int) {
	if f.Kind == FullDisk {
		if b.full.Add(1); f.For > 0 {
			b.after(f.For, func() { b.full.Add(-1) })
		}
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if f.Kind == NodeLoss || f.Kind == Drain {
		nodes := map[string]bool{}
		if f.Node != "" {
			nodes[f.Node] = true
		}
		for p := range b.living {
			if chosen(p) {
				nodes[p.Node.Name] = true
			}
		}
		for node := range nodes {
			b.takeAway(node, f)
		}
		chosen = func(p *process) bool { return nodes[p.Node.Name] }
	}
	for p := range b.living {
		if chosen(p) {
			p.strike(f.Kind)
			struck++
		}
	}
	return struck
}

// takeAway needs b.mu.
func (b *Backend) takeAway(node string, f Fault) {
	b.outages[node]++
	b.engine.SetCordon(node, true)
	if f.Kind == NodeLoss {
		delete(b.images, node)
	}
	if f.For <= 0 {
		return
	}
	b.after(f.For, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.outages[node]--
		b.engine.SetCordon(node, b.outages[node] > 0)
	})
}

// doom draws a process's random fault, and returns a function that calls it off.
func (b *Backend) doom(p *process, random *rand.Rand) (spare func() bool) {
	wait := time.Duration(min(random.ExpFloat64()*float64(b.opts.FaultEvery), 1<<62))
	kind := b.opts.Kinds[random.IntN(len(b.opts.Kinds))]
	if b.opts.FaultEvery <= 0 || kind == Preempt && b.hasSpot && !p.Node.Spot {
		return func() bool { return false }
	}
	return time.AfterFunc(wait, func() {
		b.strike(Fault{Kind: kind, For: b.opts.FaultEvery}, func(other *process) bool { return other == p })
	}).Stop
}

// random returns numbers that depend on the seed and the subject alone, and not on the order in which goroutines ask.
func (b *Backend) random(subject ...any) *rand.Rand {
	hash := fnv.New64a()
	fmt.Fprintln(hash, subject...)
	return rand.New(rand.NewPCG(b.opts.Seed, hash.Sum64()))
}

func vary(random *rand.Rand, mean time.Duration) time.Duration {
	return time.Duration((0.5 + random.Float64()) * float64(mean))
}
