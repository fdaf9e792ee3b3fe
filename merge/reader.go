package merge

import (
	"fmt"

	"github.com/millrace/millrace/internal/panics"
)

const (
	// maxBatch and maxBatchBytes keep a batch in the processor's cache, and
	// bound the error of charging a batch's items in equal shares.
	maxBatch      = 8192
	maxBatchBytes = 256 << 10
	// maxAhead is the most items read ahead; more would only fill the budget.
	maxAhead = 4 * maxBatch
)

// A reader is the first stage. It queues each item as it arrives, so a slow
// input delays nothing, and a fast one makes long batches by itself.
type reader[T any] struct {
	run   *run
	scale scale[T]
	limit int64
	// direct is set for an input whose items are at hand. They take no budget.
	direct *indexed[T]

	// Guarded by run.mu.
	queue  queue[T]
	next   int   // the first index not yet queued
	ahead  int   // items in the queue
	held   int64 // bytes not yet released
	recent int64 // a guess at the size of the next item
}

// read starts to read in at start, holding about limit bytes at most.
func read[T any](r *run, in Input[T], start int, limit int64) *reader[T] {
	s := &reader[T]{run: r, scale: newScale[T](), limit: limit, next: start}
	if s.direct, _ = in.(*indexed[T]); s.direct == nil {
		r.spawn(func() { s.finish(s.pull(in, start)) })
	}
	return s
}

// pull queues the items of in, and returns why there are no more.
func (s *reader[T]) pull(in Input[T], index int) (err error) {
	defer panics.Recover(&err)
	total, slot := in.Len(), new(T)
	var zero T
	for item, err := range in.From(s.run.ctx, index) {
		switch {
		case err != nil && !isFailedItem(err):
			return err
		case index == total:
			return fmt.Errorf("it has more than its %d items", total)
		case err != nil:
			err = s.run.itemError(index, err)
		}
		*slot = item
		size := s.scale.size(slot)
		*slot = zero
		if !s.put(item, size, err) {
			return s.run.interruption()
		}
		index++
	}
	if index < total {
		return fmt.Errorf("it ended after %d of its %d items", index, total)
	}
	return nil
}

// put queues one item or failure, then waits until there is room for another.
func (s *reader[T]) put(item T, size int64, failure error) (more bool) {
	r := s.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(s.queue) == 0 {
		r.changed.Broadcast()
	}
	if failure != nil {
		s.queue = append(s.queue, batch[T]{start: s.next, err: failure})
	} else {
		tail := s.openBatch(size)
		tail.items, tail.bytes = append(tail.items, item), tail.bytes+size
		s.held += size
		s.recent = max(size, s.recent-s.recent/8)
	}
	s.next++
	s.ahead++
	for !r.stopped.Load() && (s.ahead >= maxAhead || s.held > 0 && s.held+s.recent > s.limit) {
		r.changed.Wait()
	}
	return !r.stopped.Load()
}

// openBatch returns the batch to which an item of the given size belongs.
func (s *reader[T]) openBatch(size int64) *batch[T] {
	if n := len(s.queue); n > 0 {
		tail := &s.queue[n-1]
		if tail.err == nil && tail.start+len(tail.items) == s.next && len(tail.items) < maxBatch && tail.bytes+size <= maxBatchBytes {
			return tail
		}
	}
	s.queue = append(s.queue, batch[T]{start: s.next})
	return &s.queue[len(s.queue)-1]
}

// finish queues the last batch.
func (s *reader[T]) finish(err error) {
	last := errEnd
	if err != nil {
		last = fmt.Errorf("reading the input: %w", err)
	}
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	s.queue = append(s.queue, batch[T]{start: s.next, err: last})
	s.run.changed.Broadcast()
}

// peek returns the index of the next batch, if there is one.
func (s *reader[T]) peek() (start int, ok bool) {
	if len(s.queue) > 0 {
		return s.queue[0].start, true
	}
	return s.next, s.direct != nil
}

func (s *reader[T]) Poll(most int) (batch[T], bool) {
	if len(s.queue) > 0 {
		b := s.queue.pop(most)
		if s.ahead >= maxAhead {
			s.run.changed.Broadcast()
		}
		s.ahead -= b.end() - b.start
		return b, true
	}
	if s.direct == nil {
		return batch[T]{}, false
	}
	b := batch[T]{start: s.next}
	n := min(most, s.direct.n-s.next, maxBatch, int(maxBatchBytes/s.scale.unit)+1)
	if n == 0 {
		b.err = errEnd
		s.direct = nil
	} else {
		b.items = make([]T, n)
		s.direct.fill(b.items, s.next)
		s.next += n
	}
	return b, true
}

// putBack returns items that were polled but not used.
func (s *reader[T]) putBack(b batch[T]) {
	s.queue.insert(b)
	s.ahead += len(b.items)
}

func (s *reader[T]) Release(bytes int64) { s.held -= bytes }

func (s *reader[T]) Awaited() (int, string) { return s.next, stageInput }
