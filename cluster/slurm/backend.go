package slurm

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/nodegroup"
	"github.com/millrace/millrace/cluster/internal/offsite"
	"github.com/millrace/millrace/cluster/placement"
)

// Options configures a Backend. What is left zero follows the cluster's defaults
// and the SBATCH_ variables.
type Options struct {
	// Partition, Account and Constraint are sbatch's options of those names.
	Partition, Account, Constraint string
	// TimeLimit is for each worker or group, in whole minutes. One that reaches
	// it counts as preempted, and is replaced.
	TimeLimit time.Duration
	// Args are further options for sbatch, each in the form "--qos=high". Those
	// that the backend depends on, such as --job-name, are refused.
	Args []string
	// Prefix goes before each process's command, as in {"apptainer", "exec", "image.sif"}.
	Prefix []string
	// Nodes declares node groups. A group stands for the nodes that have its
	// labels as features or, if it has no labels, its nodes' names. Work that needs
	// CPUs or GPUs is kept off a group that declares none. A group without CPUs must match a node.
	Nodes []placement.Node
	// PollEvery is the longest time between two status queries, each of which covers all of the backend's jobs. After a
	// change they come up to ten times as often, unless Slurm is slow to answer. Zero means 10 s.
	PollEvery time.Duration
	// Logger hears of submissions, and of queries that fail and are retried.
	Logger *slog.Logger
}

// Backend is a cluster.Backend for Slurm. It holds nothing that needs closing.
type Backend struct {
	opts     Options
	groups   []nodegroup.Group
	programs offsite.Programs
	queue    *queue

	siteTurn chan struct{} // guards lastSite
	lastSite *site
}

var _ cluster.Backend = (*Backend)(nil)

// New returns a backend for the cluster that Slurm's commands reach.
func New(opts Options) *Backend {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.PollEvery <= 0 {
		opts.PollEvery = 10 * time.Second
	}
	return &Backend{opts: opts, groups: nodegroup.Of(opts.Nodes), queue: newQueue(opts.PollEvery), siteTurn: make(chan struct{}, 1)}
}

// Start submits those of the launch's submissions that have not been made.
func (b *Backend) Start(ctx context.Context, l cluster.Launch) error {
	if err := b.start(ctx, l); err != nil {
		return fmt.Errorf("slurm: launch %d: %w", l.Number, err)
	}
	return nil
}

func (b *Backend) start(ctx context.Context, l cluster.Launch) error {
	if err := cmp.Or(offsite.Check(l), checkText(l, b.opts.Prefix), b.opts.checkArgs()); err != nil {
		return err
	}
	site, err := b.site(ctx)
	if err != nil {
		return err
	}
	components, err := site.layOut(l, b.groups)
	if err != nil {
		return err
	}
	book := ledger{l.Job, l.Number}
	plan, repeated, err := book.open(newPlan(l, site.maxArraySize))
	if err != nil {
		return err
	}
	if repeated {
		if err := b.adopt(ctx, book, plan); err != nil {
			return err
		}
	}

	if l.Command, err = b.programs.Stage(l, folder); err != nil {
		return err
	}
	defer b.queue.expectChange()
	for part := range plan.parts() {
		id, err := book.id(part)
		if id == "" && err == nil {
			err = b.submit(ctx, submission{l, b.opts, book, plan, part, components})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// adopt records the submissions that a driver made just before it died. One that has run has recorded itself, and one
// that has ended without running was refused or cancelled.
func (b *Backend) adopt(ctx context.Context, book ledger, p plan) error {
	asked := time.Now()
	for part := range p.parts() {
		if id, err := book.id(part); id != "" || err != nil {
			continue
		}
		b.queue.expectChange()
		jobs, err := b.queue.after(ctx, asked)
		if err != nil {
			return err
		}
		for _, r := range jobs[book.job.ID] {
			if r.name == book.name(part) && !r.over() {
				if _, err := book.record(part, r.submission); err != nil {
					return err
				}
				break
			}
		}
	}
	return nil
}

func (b *Backend) submit(ctx context.Context, s submission) error {
	args, err := s.write()
	if err != nil {
		return err
	}
	output, err := run(ctx, "sbatch", args...)
	if err != nil && s.launch.Priority > 0 && strings.Contains(err.Error(), "--nice") {
		return fmt.Errorf("%w: only Slurm's administrators may give a Priority above 0, so lower that of the other jobs", err)
	} else if err != nil {
		return err
	}
	m := submitted.FindStringSubmatch(output)
	if m == nil {
		return fmt.Errorf("sbatch printed no job id: %q", output)
	}
	first, err := s.book.record(s.part, m[1])
	if err != nil || first != m[1] { // nothing could follow this copy, or another driver was quicker
		return cmp.Or(err, scancel(ctx, m[1]))
	}
	b.opts.Logger.Info("submitted", "name", s.book.name(s.part), "id", first)
	return nil
}

// Stop cancels an array element, or the whole of a group.
func (b *Backend) Stop(ctx context.Context, p cluster.Process) error {
	if err := b.stop(ctx, p); err != nil {
		return fmt.Errorf("slurm: stop %v: %w", p, err)
	}
	return nil
}

func (b *Backend) stop(ctx context.Context, p cluster.Process) error {
	book := ledger{p.Job, p.Launch}
	plan, ok, err := book.plan()
	if !ok || !plan.has(p) {
		return err
	}
	part, element := plan.locate(p.Index)
	id, err := book.id(part)
	if id == "" {
		return err
	}
	mark := markStopped
	if !plan.Together {
		mark = stoppedMark(p.Index)
	}
	if err := book.mark(mark); err != nil {
		return err
	}
	defer b.queue.expectChange()
	return scancel(ctx, target{id, element}.String())
}

// Remove cancels all that Slurm has of the job, even if its directory has gone.
func (b *Backend) Remove(ctx context.Context, job cluster.JobRef) error {
	if err := b.remove(ctx, job); err != nil {
		return fmt.Errorf("slurm: remove job %s: %w", job.ID, err)
	}
	return nil
}

func (b *Backend) remove(ctx context.Context, job cluster.JobRef) error {
	b.queue.expectChange()
	jobs, err := b.queue.after(ctx, time.Now())
	if err != nil {
		return err
	}
	// A full disk must not keep processes alive, so they are cancelled regardless.
	books, err := ledgers(job)
	for _, book := range books {
		err = cmp.Or(err, book.mark(markStopped))
	}
	live := make(map[string]bool)
	for _, row := range jobs[job.ID] {
		if !row.over() {
			live[row.submission] = true
		}
	}
	defer b.queue.expectChange()
	return cmp.Or(scancel(ctx, slices.Sorted(maps.Keys(live))...), err)
}
