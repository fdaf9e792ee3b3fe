// Package engine is the scheduler of the backends that have no other: it queues launches, places them, and tells
// watchers what becomes of them. Running a process is left to the backend.
package engine

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
)

// A Run is one life of a process, from when it is placed.
type Run struct {
	cluster.Process
	Launch *cluster.Launch
	Need   placement.Resources
	placement.Assignment
	Restarts int
	// JobNumber counts from 1 the jobs that the engine has been given.
	JobNumber int

	engine  *Engine
	process *process
	cancel  context.CancelFunc
}

// An End is how a run ended.
type End struct {
	State    cluster.State
	ExitCode int
	Reason   string
	// Requeue has the engine restart the process, and the rest of its group, unless it was stopped.
	Requeue bool
}

// Engine implements all of cluster.Backend but Nodes. It has goroutines only while processes run.
type Engine struct {
	run func(context.Context, *Run) End

	mu    sync.Mutex
	pool  *placement.Pool
	queue *placement.Queue[*unit]
	jobs  map[string]*job
	seen  int // jobs
}

type job struct {
	number    int
	launches  map[int]bool
	processes map[cluster.Process]*process // keyed without the job
	order     []*process
	watchers  map[*watcher]bool
}

// unit is the processes that are placed together.
type unit struct {
	job       *job
	launch    *cluster.Launch
	request   placement.Request
	processes []*process
	ticket    *placement.Ticket[*unit]
	running   int
	requeued  bool // it goes back to the queue once none runs
}

type process struct {
	status  cluster.Status
	unit    *unit
	need    placement.Resources
	run     *Run          // nil unless it is placed
	ended   chan struct{} // of that run
	stopped bool
}

// New returns an engine that calls run, in a goroutine of its own, for each process that it places. run must call
// [Run.Started] when the process starts, and end the process when its context ends.
func New(nodes []placement.Node, run func(context.Context, *Run) End) (*Engine, error) {
	pool, err := placement.NewPool(nodes)
	if err != nil {
		return nil, err
	}
	return &Engine{run: run, pool: pool, queue: placement.NewQueue[*unit](pool), jobs: map[string]*job{}}, nil
}

func (e *Engine) job(id string) *job {
	if e.jobs[id] == nil {
		e.seen++
		e.jobs[id] = &job{number: e.seen, launches: map[int]bool{}, processes: map[cluster.Process]*process{}, watchers: map[*watcher]bool{}}
	}
	return e.jobs[id]
}

// forget drops a job of which nothing is left.
func (e *Engine) forget(id string) {
	if j := e.jobs[id]; j != nil && len(j.order) == 0 && len(j.watchers) == 0 {
		delete(e.jobs, id)
	}
}

func key(p cluster.Process) cluster.Process {
	p.Job = cluster.JobRef{}
	return p
}

// Start queues a launch, unless the engine has it.
func (e *Engine) Start(l cluster.Launch) error {
	if len(l.Roles) == 0 || len(l.Roles) > 1 && !l.Together {
		return fmt.Errorf("the launch has %d roles: want one, or a group", len(l.Roles))
	}
	request := l.Request
	if !l.Together {
		request.Roles = slices.Clone(l.Roles)
		request.Roles[0].Count = min(l.Roles[0].Count, 1)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.pool.Check(request); err != nil {
		return err
	}
	j := e.job(l.Job.ID)
	if j.launches[l.Number] {
		return nil
	}
	j.launches[l.Number] = true
	var units []*unit
	for _, role := range l.Roles {
		for index := range role.Count {
			if len(units) == 0 || !l.Together {
				units = append(units, &unit{job: j, launch: &l, request: request})
			}
			u, name := units[len(units)-1], cluster.Process{Job: l.Job, Launch: l.Number, Role: role.Name, Index: index}
			p := &process{status: cluster.Status{Process: name, Submitted: time.Now()}, unit: u, need: role.Resources.Effective()}
			u.processes, j.order, j.processes[key(name)] = append(u.processes, p), append(j.order, p), p
			p.publish()
		}
	}
	for _, u := range units {
		e.push(u)
	}
	e.schedule()
	return nil
}

func (e *Engine) push(u *unit) {
	u.ticket, _ = e.queue.Push(u.request, u) // Start has checked the request.
}

func (e *Engine) schedule() {
	for {
		u, assignments, ok := e.queue.Next()
		if !ok {
			return
		}
		u.ticket, u.running = nil, len(u.processes)
		for i, p := range u.processes {
			ctx, cancel := context.WithCancel(context.Background())
			r := &Run{
				Process: p.status.Process, Launch: u.launch, Need: p.need, Assignment: assignments[i], Restarts: p.status.Restarts,
				JobNumber: u.job.number, engine: e, process: p, cancel: cancel,
			}
			p.run, p.ended = r, make(chan struct{})
			p.status.Node, p.status.Placed = r.Node.Name, time.Now()
			p.publish()
			go func() { e.finish(r, e.run(ctx, r)) }()
		}
	}
}

// Started reports that the process runs.
func (r *Run) Started() {
	r.engine.mu.Lock()
	defer r.engine.mu.Unlock()
	r.process.status.State, r.process.status.Started, r.process.status.Reason = cluster.Running, time.Now(), ""
	r.process.publish()
}

func (e *Engine) finish(r *Run, end End) {
	r.cancel()
	e.mu.Lock()
	defer e.mu.Unlock()
	p, u := r.process, r.process.unit
	e.pool.Release(r.Assignment)
	close(p.ended)
	p.run = nil
	u.running--
	if p.stopped && end.State != cluster.Done {
		end.State, end.Reason = cluster.Stopped, ""
	}
	// A group of which a member has ended for good cannot start again.
	whole := !slices.ContainsFunc(u.processes, func(p *process) bool { return p.stopped || p.status.State.Ended() })
	if whole && (end.Requeue || u.requeued) {
		p.status = cluster.Status{Process: p.status.Process, Restarts: p.status.Restarts + 1, Submitted: p.status.Submitted, Reason: end.Reason}
		for _, other := range u.processes {
			if other.run != nil {
				other.run.cancel()
			}
		}
		if u.requeued = u.running > 0; !u.requeued {
			e.push(u)
		}
	} else {
		p.status.State, p.status.ExitCode, p.status.Reason, p.status.Finished = end.State, end.ExitCode, end.Reason, time.Now()
	}
	p.publish()
	e.schedule()
}

// Stop ends a process, and the rest of its group.
func (e *Engine) Stop(name cluster.Process) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if j := e.jobs[name.Job.ID]; j != nil {
		if p := j.processes[key(name)]; p != nil && !p.status.State.Ended() && !p.stopped {
			e.stop(p.unit)
			e.schedule()
		}
	}
}

func (e *Engine) stop(u *unit) {
	e.queue.Cancel(u.ticket)
	for _, p := range u.processes {
		switch p.stopped = true; {
		case p.run != nil:
			p.run.cancel()
		case !p.status.State.Ended():
			p.status.State, p.status.Finished = cluster.Stopped, time.Now()
			p.publish()
		}
	}
}

// Remove stops a job's processes, waits for them, and forgets them.
func (e *Engine) Remove(ctx context.Context, id string) error {
	e.mu.Lock()
	j := e.job(id)
	var running []chan struct{}
	for _, p := range j.order {
		if !p.stopped {
			e.stop(p.unit)
		}
		if p.run != nil {
			running = append(running, p.ended)
		}
	}
	j.order = nil
	clear(j.processes)
	clear(j.launches)
	e.forget(id)
	e.schedule()
	e.mu.Unlock()
	for _, ended := range running {
		select {
		case <-ended:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// SetCordon keeps new work off a node, or lets it take work again. It reports whether there is such a node.
func (e *Engine) SetCordon(node string, cordoned bool) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if cordoned {
		return e.pool.Cordon(node)
	}
	defer e.schedule()
	return e.pool.Uncordon(node)
}

type watcher struct {
	statuses []cluster.Status
	filled   chan struct{}
}

func (p *process) publish() {
	for w := range p.unit.job.watchers {
		w.statuses = append(w.statuses, p.status)
		select {
		case w.filled <- struct{}{}:
		default:
		}
	}
}

// Watch yields the status of each of a job's processes, and then every change, until ctx ends.
func (e *Engine) Watch(ctx context.Context, id string) iter.Seq2[cluster.Status, error] {
	return func(yield func(cluster.Status, error) bool) {
		w := &watcher{filled: make(chan struct{}, 1)}
		e.mu.Lock()
		j := e.job(id)
		j.watchers[w] = true
		var batch []cluster.Status
		for _, p := range j.order {
			batch = append(batch, p.status)
		}
		e.mu.Unlock()
		defer func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			delete(j.watchers, w)
			e.forget(id)
		}()
		for {
			for _, s := range batch {
				if !yield(s, nil) {
					return
				}
			}
			select {
			case <-ctx.Done():
				return
			case <-w.filled:
			}
			e.mu.Lock()
			batch, w.statuses = w.statuses, nil
			e.mu.Unlock()
		}
	}
}
