package local

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/cluster/internal/engine"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/cgroup"
	"github.com/millrace/millrace/internal/proctree"
	"github.com/millrace/millrace/internal/shareddir"
)

const memoryCheckEvery = 100 * time.Millisecond

// memoryGuard kills a process when a node or the machine is above its threshold, before the kernel picks one itself,
// which may be the driver. It runs while there are processes.
type memoryGuard struct {
	logger   *slog.Logger
	declared bool // the nodes are the caller's, so each has a limit of its own

	mu    sync.Mutex
	wards []*ward // oldest first
	stop  func()
}

type ward struct {
	run      *engine.Run
	process  *os.Process
	tree     *proctree.Tree
	shortage string // why it was killed
}

// guard watches a process until release is called, which returns why it was killed, if it was.
func (g *memoryGuard) guard(r *engine.Run, process *os.Process) (release func() string) {
	w := &ward{run: r, process: process, tree: proctree.New(process.Pid)}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.wards = append(g.wards, w); len(g.wards) == 1 {
		ctx, cancel := context.WithCancel(context.Background())
		done := make(chan struct{})
		g.stop = func() { cancel(); <-done }
		go func() {
			defer close(done)
			for machine := cgroup.Self(); shareddir.Sleep(ctx, memoryCheckEvery) == nil; {
				g.check(machine)
			}
		}()
	}
	return func() string {
		g.mu.Lock()
		if g.wards = slices.DeleteFunc(g.wards, func(other *ward) bool { return other == w }); len(g.wards) == 0 {
			defer g.stop()
		}
		defer g.mu.Unlock()
		return w.shortage
	}
}

func (g *memoryGuard) check(machine *cgroup.Group) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if memory, err := machine.Memory(); err == nil {
		limit := placement.Node{Resources: placement.Resources{Memory: memory.Limit}}.MemoryLimit()
		g.relieve("this machine", g.wards, memory.Limit-memory.Available, limit)
	}
	if !g.declared {
		return
	}
	byNode := map[*placement.Node][]*ward{}
	for _, w := range g.wards {
		byNode[w.run.Node] = append(byNode[w.run.Node], w)
	}
	for node, wards := range byNode {
		if limit := node.MemoryLimit(); limit > 0 {
			g.relieve("node "+node.Name, wards, usage(wards, limit), limit)
		}
	}
}

// usage returns the memory of the wards and their descendants. The cheap measure counts shared pages many times, so
// the exact one is taken if that is above the limit.
func usage(wards []*ward, limit int64) (bytes int64) {
	for _, w := range wards {
		processes, _ := w.tree.Processes() // One that has just ended uses nothing.
		for _, p := range processes {
			bytes += p.RSS
		}
	}
	if bytes <= limit {
		return bytes
	}
	bytes = 0
	for _, w := range wards {
		exact, _ := w.tree.Memory()
		bytes += exact
	}
	return bytes
}

// relieve kills one ward if used is above the limit: the newest that is retriable, or else the newest.
func (g *memoryGuard) relieve(where string, wards []*ward, used, limit int64) {
	dying := slices.ContainsFunc(wards, func(w *ward) bool { return w.shortage != "" })
	if used <= limit || len(wards) == 0 || dying {
		return
	}
	victim := wards[len(wards)-1]
	for _, w := range wards {
		if w.run.Launch.Retriable {
			victim = w
		}
	}
	victim.shortage = fmt.Sprintf("%s was using %s, above its threshold of %s", where, humanize.IBytes(uint64(used)), humanize.IBytes(uint64(limit)))
	g.logger.Warn("killing a process for memory", "job", victim.run.Job.ID, "process", victim.run.String(), "reason", victim.shortage)
	_ = victim.process.Kill() // It may have ended by itself.
}
