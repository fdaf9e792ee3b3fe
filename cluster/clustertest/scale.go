package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/sim"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/shareddir"
)

// ScaleOptions configures [Scale]. The zero value is ready to use on the fake.
type ScaleOptions struct {
	// Dir is where the groups' job directories go: on a real cluster, storage that the nodes share. Each is removed.
	Dir string
	// Rate is how many groups are submitted a second. Zero means 50.
	Rate float64
	// Timeout is how long all groups may take to come up, from the first submission. Zero means 30 minutes.
	Timeout time.Duration
	// Resources is what each member needs. The zero value is one CPU.
	Resources cluster.Resources
	// Preload first has the nodes pull the image. The backend must have a Preload method, as [Backend] does.
	Preload bool
	// BindingOnly counts a group as up once its members are placed, and does not wait for them to run. It is for
	// timing a real scheduler on stand-in nodes.
	BindingOnly bool
	// Release finishes each group as soon as it is up, so that there may be more than fit at once.
	Release bool
	// Progress is called whenever another group is submitted, up or finished. Calls do not overlap.
	Progress func(ScaleProgress)
}

// ScaleProgress counts the groups that have got so far.
type ScaleProgress struct {
	Submitted, Up, Done, Total int
}

// String returns a line such as "80 of 100 groups submitted, 60 up, 0 finished".
func (p ScaleProgress) String() string {
	return fmt.Sprintf("%d of %d groups submitted, %d up, %d finished", p.Submitted, p.Total, p.Up, p.Done)
}

const (
	scaleWorkers = 3
	// finishTime is how long a group that is up may take to finish, beyond the timeout.
	finishTime = 10 * time.Minute
	// closers is how many groups are removed from the engine at a time.
	closers = 16
)

// Scale brings up groups of a head and three workers, each group a job of its own, and then runs them to completion.
// A group is up when all four have reported ready, which a worker does once it has found its head. For real processes,
// main or TestMain must call [ServeIfWorker].
//
// Groups that fail or are not up in time are in the report: see [ScaleReport.Err]. The error is for a test that could
// not be run, or was cancelled.
func Scale(ctx context.Context, backend cluster.Backend, groups int, opts ScaleOptions) (*ScaleReport, error) {
	opts.Rate, opts.Timeout = cmp.Or(opts.Rate, 50), cmp.Or(opts.Timeout, 30*time.Minute)
	if groups < 1 || !(opts.Rate > 0) || opts.Timeout < 0 {
		return nil, errors.New("clustertest: the number of groups, the rate and the timeout must be positive")
	}
	report := &ScaleReport{Groups: groups, Simulated: sim.Root(backend) != nil, BindingOnly: opts.BindingOnly, Preloaded: opts.Preload}
	if opts.Preload {
		preloader, ok := backend.(interface {
			Preload(context.Context, placement.Role) error
		})
		if !ok {
			return nil, fmt.Errorf("clustertest: the backend has no image to preload: %w", errors.ErrUnsupported)
		}
		began := time.Now()
		if err := preloader.Preload(ctx, placement.Role{Resources: opts.Resources}); err != nil {
			return nil, err
		}
		report.Preload = time.Since(began)
	}

	s := &scaler{ScaleOptions: opts, backend: backend, began: time.Now(), allUp: make(chan struct{}), closing: make(chan struct{}, closers)}
	s.progress.Total = groups
	rising, cancel := context.WithTimeoutCause(ctx, opts.Timeout, fmt.Errorf("not up after %v: %w", opts.Timeout, context.DeadlineExceeded))
	defer cancel()
	report.results = make([]groupResult, groups)
	var all sync.WaitGroup
	for i := range report.results {
		due := s.began.Add(time.Duration(min(float64(i)/opts.Rate, opts.Timeout.Seconds()) * float64(time.Second)))
		if report.results[i].err = shareddir.Sleep(rising, time.Until(due)); report.results[i].err == nil {
			s.rising.Add(1)
			all.Go(func() { report.results[i] = s.run(ctx, rising, i) })
		}
	}
	s.rising.Wait()
	close(s.allUp)
	all.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	report.sum(s.began)
	return report, nil
}

type scaler struct {
	ScaleOptions
	backend cluster.Backend
	began   time.Time
	rising  sync.WaitGroup // the groups that are not yet up, or given up
	allUp   chan struct{}
	closing chan struct{} // a semaphore

	mu       sync.Mutex
	progress ScaleProgress
}

type groupResult struct {
	upAt      time.Time // zero if it never was
	took      time.Duration
	processes []cluster.Status
	err       error
}

func (s *scaler) count(n *int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *n++; s.Progress != nil {
		s.Progress(s.progress)
	}
}

// run takes one group through its life. rising ends at the timeout.
func (s *scaler) run(ctx, rising context.Context, number int) (r groupResult) {
	risen := sync.OnceFunc(s.rising.Done)
	defer risen()
	// The timeout is what finds a group that is stuck, so heartbeats need not be many.
	opts := cluster.Options{Silence: s.Timeout + finishTime}
	if s.Dir != "" {
		opts.Dir = filepath.Join(s.Dir, fmt.Sprint("group-", number))
	}
	submitted := time.Now()
	g, err := cluster.SubmitGroup(rising, s.backend, []cluster.Role{
		{Name: "head", Count: 1, Resources: s.Resources, Server: true, Run: suiteTasks().node.With(number)},
		{Name: "worker", Count: scaleWorkers, Resources: s.Resources, Server: true, Run: suiteTasks().node.With(number)},
	}, opts)
	if err != nil {
		return groupResult{err: err}
	}
	defer func() {
		s.closing <- struct{}{}
		defer func() { <-s.closing }()
		r.processes = g.Processes()
		r.err = cmp.Or(r.err, g.Remove(context.WithoutCancel(ctx)))
		s.count(&s.progress.Done)
	}()
	s.count(&s.progress.Submitted)

	if s.BindingOnly {
		r.upAt, r.took, r.err = awaitBinding(rising, g)
	} else if _, r.err = g.Ready(rising); r.err == nil {
		r.upAt, r.took = time.Now(), time.Since(submitted)
	}
	if r.err != nil {
		if p, _ := g.Progress(); p.Waiting != "" {
			r.err = fmt.Errorf("%w (waiting: %s)", r.err, p.Waiting)
		}
		return r
	}
	s.count(&s.progress.Up)
	if risen(); !s.Release {
		<-s.allUp
	}
	if !s.BindingOnly {
		r.err = finish(ctx, g, number)
	}
	return r
}

// awaitBinding returns when the last member was placed, and how long that took, both by the engine's clock.
func awaitBinding(ctx context.Context, g *cluster.Group) (at time.Time, took time.Duration, err error) {
	err = shareddir.Poll(ctx, time.Second, func() (bool, error) {
		placed := slices.DeleteFunc(g.Processes(), func(s cluster.Status) bool { return s.Placed.IsZero() || s.State.Ended() })
		if len(placed) == 1+scaleWorkers {
			first, last := span(placed)
			at, took = last, last.Sub(first)
			return true, nil
		}
		// A context that has ended makes Wait say, without waiting, whether the group has failed.
		now, cancel := context.WithCancel(ctx)
		cancel()
		if err := g.Wait(now); !errors.Is(err, context.Canceled) {
			return false, cmp.Or(err, errors.New("the group ended before it was stopped"))
		}
		return false, nil
	})
	return at, took, err
}

// span returns when the first of the processes was submitted, and when the last was placed.
func span(processes []cluster.Status) (first, last time.Time) {
	for _, s := range processes {
		if !s.Submitted.IsZero() && (first.IsZero() || s.Submitted.Before(first)) {
			first = s.Submitted
		}
		if s.Placed.After(last) {
			last = s.Placed
		}
	}
	return first, last
}

// finish stops a group, and checks that each worker had found its own head.
func finish(ctx context.Context, g *cluster.Group, number int) error {
	ctx, cancel := context.WithTimeout(ctx, finishTime)
	defer cancel()
	if err := g.Stop(ctx); err != nil {
		return err
	}
	heads, err := cluster.Members[string](g, "worker")
	if err == nil && !slices.Equal(heads, slices.Repeat([]string{nodeAddress(number, "head")}, scaleWorkers)) {
		err = fmt.Errorf("the workers found the heads %q", heads)
	}
	return err
}

func nodeAddress(group int, role string) string { return fmt.Sprintf("group-%d/%s", group, role) }

// runNode is a member of a group of [Scale]. A worker returns the address of its head.
func runNode(ctx context.Context, group int) (head string, err error) {
	w := cluster.Self(ctx)
	if w.Role != "head" {
		heads, err := w.Peers(ctx, "head")
		if err != nil {
			return "", err
		}
		head = heads[0].Address
	}
	if err := w.Ready(nodeAddress(group, w.Role)); err != nil {
		return "", err
	}
	<-ctx.Done()
	return head, nil
}
