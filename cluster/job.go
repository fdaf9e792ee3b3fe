package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"github.com/millrace/millrace/cluster/internal/journal"
	"github.com/millrace/millrace/internal/codec"
)

const (
	// batchSize is how many results are looked up at a time.
	batchSize = 4096
	// mostRepairs is how often one result is run again because it was found damaged.
	mostRepairs = 3
)

// Job is a job whose results have the type O. It is an Input of package merge.
//
// Its iterators read results from the job directory as they go, about a megabyte at a time, and may be used any number
// of times, side by side. Leaving one early does not end the job. A result that is found damaged is run again, or is an
// error for an onlooker. An error that is an [*InputError] itself stands for one input; any other is the last.
type Job[O any] struct {
	*Handle
	outputs *codec.Codec[O]
}

// Result is the result of the input with that index.
type Result[O any] struct {
	Index int
	Value O
}

// OpenJob is [Open] for a directory that holds a job with results of the type O.
func OpenJob[O any](backend Backend, dir string) (*Job[O], error) {
	h, err := Open(backend, dir)
	if err != nil {
		return nil, err
	}
	if h.view.job.Group {
		return nil, fmt.Errorf("%w: %s holds a group", ErrOtherJob, dir)
	}
	outputs, err := outputCodec[O](h.view.job.Roles[0].Task)
	if err != nil {
		return nil, err
	}
	return &Job[O]{Handle: h, outputs: outputs}, nil
}

// Len returns the number of inputs.
func (j *Job[O]) Len() int { return j.view.job.Inputs }

// Describe returns a name for input i, and the stored size of its result, or 0 if it has none yet.
func (j *Job[O]) Describe(i int) (name string, bytes int64) {
	j.view.mu.Lock()
	defer j.view.mu.Unlock()
	if j.view.index.Has(i) {
		bytes = int64(j.view.index.Locate(i).Size - journal.SumSize)
	}
	return "input " + strconv.Itoa(i), bytes
}

// Results yields each input's result once, in the order of the inputs, and waits for those to come.
func (j *Job[O]) Results(ctx context.Context) iter.Seq2[O, error] {
	return func(yield func(O, error) bool) {
		j.read(ctx, selection{drops: j.drops()}, func(r Result[O], err error) bool { return yield(r.Value, err) })
	}
}

// Unordered yields each input's result once, as they finish.
func (j *Job[O]) Unordered(ctx context.Context) iter.Seq2[Result[O], error] {
	return func(yield func(Result[O], error) bool) {
		j.read(ctx, selection{asFinished: true, drops: j.drops()}, yield)
	}
}

// Partial yields the results that there are now, in the order of the inputs, however the job has fared.
func (j *Job[O]) Partial(ctx context.Context) iter.Seq2[Result[O], error] {
	return func(yield func(Result[O], error) bool) {
		j.read(ctx, selection{partial: true, drops: j.drops()}, yield)
	}
}

// From is [Job.Results] from the input start on, for package merge. It yields once for every input, so one that was
// given up is an [*InputError] even under [Drop], and the merge's own options say what becomes of it.
func (j *Job[O]) From(ctx context.Context, start int) iter.Seq2[O, error] {
	return func(yield func(O, error) bool) {
		j.read(ctx, selection{next: max(start, 0)}, func(r Result[O], err error) bool {
			// The end of the job must not pass for one failed item, even if an input was its cause.
			if failed, ok := errors.AsType[*jobError](err); ok {
				if _, item := errors.AsType[*InputError](err); item {
					err = &jobError{message: failed.message}
				}
			}
			return yield(r.Value, err)
		})
	}
}

func (j *Job[O]) drops() bool {
	j.view.mu.Lock()
	defer j.view.mu.Unlock()
	n := len(j.view.launches)
	return n > 0 && j.view.launches[n-1].Policy.Drop
}

// selection says which results to read, and how far that has come.
type selection struct {
	asFinished, partial, drops bool
	next                       int // an input or, if asFinished, a turn
}

// locate appends to batch the locations of the next results, as far as they are there.
func (s selection) locate(index *journal.Index, inputs int, batch []journal.Location) []journal.Location {
	for n := s.next; n < inputs && len(batch) < batchSize; n++ {
		input := n
		if s.asFinished {
			input = index.Nth(n)
		}
		if index.Has(input) {
			batch = append(batch, index.Locate(input))
		} else if !s.partial {
			break
		}
	}
	return batch
}

func (j *Job[O]) read(ctx context.Context, s selection, yield func(Result[O], error) bool) {
	if err := j.deliver(ctx, s, yield); err != nil {
		yield(Result[O]{}, err)
	}
}

func (j *Job[O]) deliver(ctx context.Context, s selection, yield func(Result[O], error) bool) error {
	var batch []journal.Location
	for repairs := 0; s.next < j.Len(); {
		err := j.await(ctx, func() (bool, error) {
			batch = s.locate(j.view.index, j.Len(), batch[:0])
			return len(batch) > 0 || s.partial, nil
		})
		if err != nil || len(batch) == 0 {
			return err
		}
		for v, err := range journal.Values(j.view.store.Dir, batch) {
			if err != nil {
				return prefixed(err)
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if v.Damaged {
				if repairs++; repairs > mostRepairs {
					return j.damage(v.Location, "running it again did not help")
				}
				if err := j.repair(ctx, v.Location); err != nil {
					return err
				}
				break
			}
			if s.next, repairs = s.next+1, 0; !s.asFinished {
				s.next = v.Input + 1
			}
			if more, err := j.hand(v, s.drops, yield); !more {
				return err
			}
		}
	}
	return nil
}

// hand gives one sound value to the caller.
func (j *Job[O]) hand(v journal.Value, drops bool, yield func(Result[O], error) bool) (more bool, err error) {
	r := Result[O]{Index: v.Input}
	var givenUp error
	switch {
	case v.Failed && drops:
		return true, nil
	case v.Failed:
		givenUp = new(InputError)
		err = json.Unmarshal(v.Data, givenUp)
	default:
		r.Value, err = decode(j.outputs, v.Data)
	}
	if err != nil {
		return false, fmt.Errorf("cluster: decoding the result of input %d: %w", v.Input, err)
	}
	return yield(r, givenUp), nil
}

// repair has the driver run a damaged result again, and with it every other that is damaged.
func (j *Job[O]) repair(ctx context.Context, found journal.Location) error {
	v := j.view
	var batch, damaged []journal.Location
	for s := (selection{partial: true}); ; s.next = batch[len(batch)-1].Input + 1 {
		v.mu.Lock()
		batch = s.locate(v.index, j.Len(), batch[:0])
		able := j.driver != nil && !v.retired
		v.mu.Unlock()
		if !able {
			return j.damage(found, "submit the job again to have it run again")
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if len(batch) == 0 {
			break
		}
		for value, err := range journal.Values(v.store.Dir, batch) {
			if err != nil {
				return prefixed(err)
			}
			if value.Damaged {
				damaged = append(damaged, value.Location)
			}
		}
	}
	j.driver.logger.Warn("results are damaged, and will be run again", "count", len(damaged), "first", v.store.Path(found.Segment))
	return v.locked(func() error {
		if v.retired {
			return j.damage(found, "submit the job again to have it run again")
		}
		defer v.announce()
		v.over = false
		return prefixed(v.index.Forget(damaged))
	})
}

func (j *Job[O]) damage(l journal.Location, advice string) error {
	return fmt.Errorf("cluster: the result of input %d in %s is missing or damaged: %s", l.Input, j.view.store.Path(l.Segment), advice)
}
