package slurm

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/millrace/millrace/cluster"
)

// patience is how long Watch rides out a controller that is away.
const patience = 10 * time.Minute

// Watch follows every submission in the job's ledger.
func (b *Backend) Watch(ctx context.Context, job cluster.JobRef) iter.Seq2[cluster.Status, error] {
	return func(yield func(cluster.Status, error) bool) {
		w := watcher{backend: b, job: job, told: make(map[cluster.Process]cluster.Status), over: make(map[int]bool)}
		b.queue.expectChange()
		for ctx.Err() == nil {
			changes, err := w.poll(ctx)
			if err != nil && ctx.Err() == nil {
				yield(cluster.Status{}, fmt.Errorf("slurm: watch job %s: %w", job.ID, err))
				return
			}
			for _, s := range changes {
				if !yield(s, nil) {
					return
				}
			}
		}
	}
}

type watcher struct {
	backend *Backend
	job     cluster.JobRef
	told    map[cluster.Process]cluster.Status
	over    map[int]bool // launches whose processes have all ended
	failing time.Time    // since when squeue has failed, if it does
}

// poll returns the statuses that have changed. It reads the ledger first, so
// that a submission which squeue does not list is one that Slurm has forgotten.
func (w *watcher) poll(ctx context.Context) ([]cluster.Status, error) {
	books, err := ledgers(w.job)
	if err != nil {
		return nil, err
	}
	var pages []*page
	for _, book := range slices.DeleteFunc(books, func(l ledger) bool { return w.over[l.launch] }) {
		p, err := book.read()
		if err != nil {
			return nil, err
		}
		if p != nil {
			pages = append(pages, p)
		}
	}
	jobs, err := w.backend.queue.after(ctx, time.Now())
	if err != nil {
		return nil, w.tolerate(ctx, err)
	}
	rows := make(map[target][]row)
	for _, r := range jobs[w.job.ID] {
		rows[r.target] = append(rows[r.target], r)
	}
	var changes []cluster.Status
	for _, p := range pages {
		statuses, abandoned, err := p.statuses(rows)
		if err == nil {
			err = scancel(ctx, abandoned...)
		}
		if err != nil {
			return changes, w.tolerate(ctx, err)
		}
		changes = append(changes, w.news(p, statuses)...)
	}
	w.failing = time.Time{}
	return changes, nil
}

// news returns those of a launch's statuses that have not been told.
func (w *watcher) news(p *page, statuses []cluster.Status) (changes []cluster.Status) {
	ended := 0
	for _, s := range statuses {
		last, seen := w.told[s.Process]
		if seen && (s.Submitted.IsZero() || s.Submitted.After(last.Submitted)) { // Slurm resets it on a requeue
			s.Submitted = last.Submitted
		}
		s.Restarts = max(s.Restarts, last.Restarts)
		if !last.State.Ended() && (!seen || s != last) {
			if s.State.Ended() {
				s = p.explain(s)
			}
			if s.State != last.State || s.Restarts != last.Restarts {
				w.backend.queue.expectChange()
			}
			changes, w.told[s.Process], last = append(changes, s), s, s
		}
		if last.State.Ended() {
			ended++
		}
	}
	w.over[p.book.launch] = ended == p.plan.processes()
	return changes
}

// tolerate returns an error only once Slurm has failed for too long.
func (w *watcher) tolerate(ctx context.Context, err error) error {
	if w.failing.IsZero() {
		w.failing = time.Now()
	}
	if ctx.Err() != nil || time.Since(w.failing) > patience {
		return err
	}
	w.backend.opts.Logger.Warn("Slurm does not answer; will ask again", "error", err)
	return nil
}
