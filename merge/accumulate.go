package merge

import (
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/panics"
)

// An accumulator takes items of type T, in order, towards a result of type R.
type accumulator[T, R any] interface {
	state
	// Appetite returns how many items are worth joining batches for.
	Appetite() int
	// Add takes in the first n of items, which begin at index start, and may
	// overwrite them. It takes at least one unless the merge is stopped or it
	// fails. After an *ItemError, which is about the item after those n, the
	// accumulator is sound; after any other error it is not.
	Add(start int, items []T) (n int, err error)
	// Skip passes over a dropped item.
	Skip(index int) error
	// Result returns the result so far, and may use the accumulator up.
	Result() (R, error)
}

// accumulate drains into acc the source that open starts at a given index. It is
// the whole of every merge that has one result, and so can be checkpointed.
func accumulate[T, R any](r *run, acc accumulator[T, R], open func(start int) source[T]) (R, error) {
	var zero R
	ckpt, err := resume[R](r, acc)
	if err != nil {
		return zero, fmt.Errorf("merge: %w", err)
	}
	defer ckpt.close()

	c := consumer[T, R]{run: r, acc: acc, src: open(ckpt.saved), next: ckpt.saved, scale: newScale[T]()}
	for c.stop == nil && err == nil {
		if err = c.step(); err == nil && r.due.Load() {
			err = ckpt.save(c.next)
			ckpt.rearm()
		}
	}
	if err != nil {
		return zero, fmt.Errorf("merge: %w", err)
	}

	partial := r.shortfall(c.stop)
	finished := partial == nil || partial.Err == nil
	if !finished {
		r.cancel(nil) // the workers need not run on while this is written
		if err := ckpt.save(c.next); err != nil {
			partial.Err = errors.Join(partial.Err, err)
		}
	}
	value, err := acc.Result()
	if err != nil {
		return zero, fmt.Errorf("merge: %w", errors.Join(asCause(c.stop), err))
	}
	if finished {
		ckpt.remove()
	}
	if partial == nil {
		return value, nil
	}
	if len(partial.Covered) > 0 {
		partial.Value = value
	}
	return zero, partial
}

// asCause returns stop, unless it only marks the end of the input.
func asCause(stop error) error {
	if errors.Is(stop, errEnd) {
		return nil
	}
	return stop
}

// A consumer moves items from a source to an accumulator.
type consumer[T, R any] struct {
	run   *run
	acc   accumulator[T, R]
	src   source[T]
	scale scale[T]

	next    int      // every item before this one is merged or dropped
	pending batch[T] // items received but not yet added, then the error that follows them
	stop    error    // why there will be no more, with the accumulator sound
}

// step does a little work. An error means that the accumulator is not sound.
func (c *consumer[T, R]) step() (err error) {
	defer panics.Recover(&err) // in a Sizer
	r := c.run
	if c.stop = r.interruption(); c.stop != nil {
		return nil
	}
	if len(c.pending.items) == 0 && c.pending.err == nil {
		c.gather()
	}
	if len(c.pending.items) == 0 {
		err := c.pending.err
		c.pending = batch[T]{}
		return c.fail(err)
	}

	r.meter.at(c.next)
	n, err := c.acc.Add(c.next, c.pending.items)
	r.cover(c.next, n)
	c.next += n
	c.consume(n)
	if _, sound := err.(*ItemError); sound { //nolint:errorlint // Only the pipeline's own wrapping counts.
		c.consume(1)
		return c.fail(err)
	}
	return err
}

// gather waits for a batch, then adds those that are ready, to the accumulator's appetite.
func (c *consumer[T, R]) gather() {
	r, want := c.run, c.acc.Appetite()
	c.pending = receive(r, c.src, maxBatch)
	r.mu.Lock()
	for p := &c.pending; p.err == nil && 0 < len(p.items) && len(p.items) < want; {
		b, ok := c.src.Poll(want - len(p.items))
		if !ok {
			break
		}
		joined := append(p.items, b.items...) //nolint:gocritic // The old array is cleared below.
		if len(joined) > cap(p.items) {
			clear(p.items)
		}
		clear(b.items)
		p.items, p.bytes, p.err = joined, p.bytes+b.bytes, b.err
	}
	r.mu.Unlock()
	if r.meter.watched && !r.meter.ownBytes {
		bytes := c.pending.bytes
		if bytes == 0 { // items that were at hand are not charged
			bytes = c.scale.total(c.pending.items)
		}
		r.meter.advance(0, bytes)
	}
}

func (c *consumer[T, R]) consume(n int) { release(c.run, c.src, c.pending.cut(n)) }

// fail deals with an error, if there is one, in the place of the next item.
func (c *consumer[T, R]) fail(err error) error {
	if err == nil {
		return nil
	}
	if c.stop = c.run.drop(err); c.stop != nil {
		return nil
	}
	c.next++
	return c.acc.Skip(c.next - 1)
}
