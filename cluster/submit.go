package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/cluster/internal/journal"
	"github.com/millrace/millrace/cluster/internal/sim"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/panics"
)

// Submit runs a task on each input, and returns once the first workers have been handed to the backend. ctx covers
// only that: the job goes on until it ends, or until [Handle.Close] or [Handle.Detach], one of which must be called.
//
// If [Options.Dir] holds this job already, Submit attaches to it, and no finished input is run again. Processes that
// still run are left alone, unless what they need or the rules that they follow have changed. A job that had failed
// or was cancelled goes on with fresh budgets. A directory with another task, other inputs or another binary is
// refused with [ErrOtherJob], and one that is being driven with [ErrHasDriver].
func Submit[I, O any](ctx context.Context, backend Backend, t *Task[I, O], inputs []I, opts Options) (*Job[O], error) {
	if t == nil {
		return nil, errors.New("cluster: the task is nil")
	}
	if err := cmp.Or(opts.validate(), checkTask(backend, &t.task)); err != nil {
		return nil, err
	}
	if opts.Strategy == placement.StrictPack || opts.Strategy == placement.StrictSpread {
		return nil, fmt.Errorf("cluster: strategy %v is for groups: a job's workers start one by one", opts.Strategy)
	}
	sub := submission{
		backend: backend, opts: opts, tasks: []*task{&t.task}, ends: make([]int, 0, len(inputs)),
		roles:    []roleRecord{{Name: workerRole, Task: t.signature, Count: len(inputs)}},
		requests: []placement.Role{{Name: workerRole, Resources: opts.Resources, Selector: opts.Selector}},
	}
	if err := panics.Call(func() (err error) {
		for i := 0; i < len(inputs) && ctx.Err() == nil; i++ {
			if sub.inputs, err = t.inputs.Append(sub.inputs, &inputs[i]); err != nil {
				return err
			}
			sub.ends = append(sub.ends, len(sub.inputs))
		}
		return nil
	}); err != nil {
		return nil, fmt.Errorf("cluster: encoding input %d: %w", len(sub.ends), err)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var err error
	if sub.workers, err = countWorkers(ctx, backend, opts, len(inputs)); err != nil {
		return nil, prefixed(err)
	}
	h, err := sub.submit(ctx)
	if err != nil {
		return nil, err
	}
	return &Job[O]{Handle: h, outputs: t.outputs}, nil
}

func checkTask(backend Backend, t *task) error {
	switch {
	case backend == nil:
		return errors.New("cluster: the backend is nil")
	case t.err != nil:
		return t.err
	case !t.served.Load() && sim.Root(backend) == nil:
		// Each worker would run main from the top, and submit the job again.
		return fmt.Errorf("cluster: task %q was not passed to ServeIfWorker, which must come first in main or TestMain", t.signature.Name)
	}
	return nil
}

// countWorkers returns [Options.Workers] or its default.
func countWorkers(ctx context.Context, backend Backend, opts Options, inputs int) (int, error) {
	if opts.Workers > 0 {
		return opts.Workers, nil
	}
	nodes, err := backend.Nodes(ctx)
	if errors.Is(err, errors.ErrUnsupported) || err == nil && len(nodes) == 0 {
		return defaultWorkers, nil
	}
	if err != nil {
		return 0, err
	}
	pool, err := placement.NewPool(nodes)
	if err != nil {
		return 0, err
	}
	one := placement.Request{Roles: []placement.Role{{Count: 1, Resources: opts.Resources, Selector: opts.Selector}}}
	fit := 0
	for ; fit < inputs; fit++ {
		if _, err := pool.Place(one); err != nil {
			break
		}
	}
	// If none fits, either an autoscaler adds nodes, or Start says what is lacking.
	return cmp.Or(fit, defaultWorkers), nil
}

// submission is a job or a group as the caller gave it.
type submission struct {
	backend  Backend
	opts     Options
	group    bool
	tasks    []*task
	roles    []roleRecord
	requests []placement.Role // by role; a job's has no count
	workers  int
	inputs   []byte // encoded one after another: a job's inputs, or one for each role
	ends     []int  // where each ends
	binary   string
}

func (sub *submission) submit(ctx context.Context) (_ *Handle, err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if sim.Root(sub.backend) == nil {
		if sub.binary, err = binaryDigest(); err != nil {
			return nil, fmt.Errorf("cluster: reading this program: %w", err)
		}
	}
	dir, err := occupy(sub.backend, sub.opts.Dir)
	if err != nil {
		return nil, err
	}
	v, err := sub.install(dir.store)
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	sub.inputs, sub.ends = nil, nil
	d := newDriver(sub, v, dir)
	if err := d.start(ctx); err != nil {
		return nil, errors.Join(prefixed(err), dir.Close())
	}
	return &Handle{view: v, backend: sub.backend, driver: d}, nil
}

// install writes the job to its directory, or checks it against the one that is there.
func (sub *submission) install(s store) (*view, error) {
	want := sub.manifest()
	job, err := s.manifest()
	if job == nil && err == nil {
		job, err = want, s.commit(manifestFile, want)
	}
	if err != nil {
		return nil, prefixed(err)
	}
	if difference := job.differenceFrom(want); difference != "" {
		return nil, fmt.Errorf("%w: %s holds %s", ErrOtherJob, s.Path("."), difference)
	}
	v := newView(s, job)
	if err := v.reload(); err != nil {
		return nil, prefixed(err)
	}
	v.loadProcesses()
	if n := len(v.launches); n > 0 && v.launches[n-1].Binary != sub.binary && !sub.opts.AllowNewBinary {
		return nil, fmt.Errorf("%w: %s was begun by another build of the program (see Options.AllowNewBinary)", ErrOtherJob, s.Path("."))
	}

	var chunks [][]byte
	for first, begin, size := 0, 0, max(job.ChunkSize, 1); first < len(sub.ends); first += size {
		end := sub.ends[min(first+size, len(sub.ends))-1]
		chunks, begin = append(chunks, sub.inputs[begin:end]), end
	}
	err = journal.WriteInputs(s.Dir, chunks)
	if err == nil && job.Group {
		secret := make([]byte, 32)
		rand.Read(secret)
		err = ignoreExists(s.Commit(secretFile, secret))
	}
	if err == nil {
		err = s.setDeadline(sub.opts.Deadline)
	}
	return v, prefixed(err)
}

func (sub *submission) manifest() *manifest {
	last := sub.roles[len(sub.roles)-1]
	m := &manifest{
		ID: newID(), Fingerprint: fmt.Sprintf("%x", sha256.Sum256(sub.inputs)), Submitted: time.Now().UTC(),
		Group: sub.group, Roles: sub.roles, Inputs: last.First + last.Count,
	}
	if !sub.group {
		automatic := min(m.Inputs/sub.workers/chunksPerWorker, largestChunk)
		m.ChunkSize = max(min(cmp.Or(sub.opts.ChunkSize, automatic), m.Inputs), 1)
	}
	return m
}

// differenceFrom says what m holds in place of want, or returns "" if they are the same job.
func (m *manifest) differenceFrom(want *manifest) string {
	has, wants := m.Roles[0].Task, want.Roles[0].Task
	switch {
	case m.Group && !want.Group:
		return "a group"
	case !m.Group && (want.Group || has.Name != wants.Name):
		return fmt.Sprintf("a job of task %q", has.Name)
	case !m.Group && has != wants:
		return fmt.Sprintf("a job from %s to %s", has.Input, has.Output)
	case !m.Group && m.Inputs != want.Inputs:
		return fmt.Sprintf("a job of %d inputs, not %d", m.Inputs, want.Inputs)
	case !slices.Equal(m.Roles, want.Roles):
		return "a group with other roles"
	case m.Fingerprint != want.Fingerprint:
		return "a job with other inputs"
	}
	return ""
}

// record returns the record of a launch under the submission's options. A job's launch has duties.
func (sub *submission) record(run int, duties []duty) *launchRecord {
	l := &launchRecord{
		Run: run, Binary: sub.binary, Roles: slices.Clone(sub.requests),
		Strategy: sub.opts.Strategy, Priority: sub.opts.Priority, Policy: sub.opts.policy(), Duties: duties,
	}
	if !sub.group {
		l.Roles[0].Count = len(duties)
	}
	return l
}

// agreesWith reports whether a stored launch is one that the submission's options would make.
func (sub *submission) agreesWith(stored *launchRecord) bool {
	a, errA := json.Marshal(stored)
	b, errB := json.Marshal(sub.record(stored.Run, stored.Duties))
	return errA == nil && errB == nil && slices.Equal(a, b) && (sub.opts.Workers == 0 || len(stored.Duties) <= sub.opts.Workers)
}
