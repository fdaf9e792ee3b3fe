package merge

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/millrace/millrace/internal/panics"
)

// Sorted merges chunks, each already sorted by compare, into one sorted
// sequence. It is stable: equal values come in the order of their chunks. Chunks
// that do not fit in the budget together go through one spill file, for which T
// must be a type that can be stored (see the package comment).
//
// An error is yielded once, last. If chunks were dropped it is a [*PartialError],
// and the values before it are all those of the chunks that it covers. After any
// other error the values cover no chunk for certain.
func Sorted[T any](ctx context.Context, chunks Input[[]T], compare func(a, b T) int, opts Options) iter.Seq2[T, error] {
	_, resident := chunks.(*indexed[[]T]) // the caller holds them all, so spilling would free nothing
	return sorted(ctx, chunks, compare, opts, func(s *sorter[T], chunk []T) *cursor[T] {
		if resident {
			return &cursor[T]{block: chunk}
		}
		return &cursor[T]{block: chunk, bytes: s.scale.total(chunk)}
	})
}

// SortedSeqs is [Sorted] for chunks that are read a value at a time, such as
// files. At most [Options.MaxOpen] are being read at once, so an iterator should
// open its file when it starts. An error before a chunk's first value makes it a
// failed item; a later one ends the merge.
func SortedSeqs[T any](ctx context.Context, chunks Input[iter.Seq2[T, error]], compare func(a, b T) int, opts Options) iter.Seq2[T, error] {
	return sorted(ctx, chunks, compare, opts, (*sorter[T]).stream)
}

func sorted[C, T any](ctx context.Context, chunks Input[C], compare func(a, b T) int, opts Options, open func(*sorter[T], C) *cursor[T]) iter.Seq2[T, error] {
	each := func(visit func(T) bool) error {
		if opts.Checkpoint != "" {
			return errNoCheckpoint
		}
		r, err := begin(ctx, chunks, opts)
		if err != nil {
			return err
		}
		defer r.close()
		s := &sorter[T]{run: r, compare: compare, scale: newScale[T]()}
		defer s.close()
		if err = takeChunks(s, read(r, chunks, 0, r.opts.eighths(1)), open); err == nil {
			var whole bool
			if whole, err = s.emit(visit); err == nil && !whole {
				return nil
			}
		}
		if err != nil {
			return errors.Join(fmt.Errorf("merge: %w", err)) // a list, so that a merge reading this one takes it for the end
		}
		return asError(r.shortfall(errEnd))
	}
	return func(yield func(T, error) bool) {
		if err := each(func(v T) bool { return yield(v, nil) }); err != nil {
			var zero T
			yield(zero, err)
		}
	}
}

// A sorter gathers chunks into groups that fit in memory. If there is more than
// one group, each is merged into a pile in a spill file, and then the piles are.
type sorter[T any] struct {
	run     *run
	compare func(a, b T) int
	scale   scale[T]

	group   []*cursor[T]
	bytes   int64 // held by group
	streams int   // cursors in group that may hold a file open
	total   int   // values in all chunks, or -1 if unknown
	piles   *pileFile[T]
}

func takeChunks[C, T any](s *sorter[T], src source[C], open func(*sorter[T], C) *cursor[T]) (err error) {
	defer panics.Recover(&err)
	r := s.run
	for {
		b := receive(r, src, 1)
		if b.err == nil {
			r.meter.at(b.start)
			if s.streams >= r.opts.MaxOpen || s.bytes > r.opts.eighths(2) {
				if err := s.spillGroup(); err != nil {
					return err
				}
			}
			b.err = s.admit(b.start, open(s, b.items[0]))
			release(r, src, b)
		}
		if b.err != nil {
			if stop := r.drop(b.err); stop != nil {
				return asCause(stop)
			}
		}
	}
}

// admit adds the cursor of chunk i to the group.
func (s *sorter[T]) admit(i int, c *cursor[T]) error {
	c.chunk = i
	if c.more != nil {
		if err := c.refill(); err != nil {
			c.close()
			return s.run.itemError(i, err)
		}
		s.streams++
		s.total = -1
	} else if s.total >= 0 {
		s.total += len(c.block)
	}
	s.group = append(s.group, c)
	s.bytes += c.bytes + batchOverhead
	s.run.cover(i, 1)
	s.run.meter.advance(1, 0)
	return nil
}

// stream returns a cursor that reads chunk in small blocks, since each switch to
// an iterator costs as much as many comparisons.
func (s *sorter[T]) stream(chunk iter.Seq2[T, error]) *cursor[T] {
	room := min(s.run.opts.eighths(1)/int64(s.run.opts.MaxOpen), 16<<10)
	c := &cursor[T]{}
	next, stop := iter.Pull2(func(yield func([]T, error) bool) {
		var block []T
		var bytes int64
		for v, err := range chunk {
			if err != nil {
				if len(block) == 0 || yield(block, nil) {
					yield(nil, err)
				}
				return
			}
			block = append(block, v)
			bytes += s.scale.size(&block[len(block)-1])
			if c.bytes = max(c.bytes, bytes); bytes >= room {
				if !yield(block, nil) {
					return
				}
				clear(block)
				block, bytes = block[:0], 0
			}
		}
		yield(block, nil)
	})
	c.stop = stop
	c.more = func() ([]T, error) {
		block, err, _ := next()
		return block, err
	}
	return c
}

// spillGroup merges the group into a new pile.
func (s *sorter[T]) spillGroup() (err error) {
	if s.piles == nil {
		if s.piles, err = newPileFile[T](s.run); err != nil {
			return err
		}
	}
	defer s.closeGroup()
	return s.piles.add(s.tournament(s.group))
}

// reducePiles merges piles, a budget's worth at a time, until all can be read at once.
func (s *sorter[T]) reducePiles() error {
	for {
		width := int(max(s.run.opts.eighths(2)/(s.piles.largest+batchOverhead), 2))
		if len(s.piles.spans) <= width {
			return nil
		}
		fewer, err := newPileFile[T](s.run)
		if err != nil {
			return err
		}
		for from := 0; from < len(s.piles.spans) && err == nil; from += width {
			err = fewer.add(s.tournament(s.piles.cursors(from, from+width)))
		}
		s.piles.close()
		if s.piles = fewer; err != nil {
			return err
		}
	}
}

// final returns the tournament that gives the merge's output.
func (s *sorter[T]) final() (*tournament[T], error) {
	if s.piles == nil {
		return s.tournament(s.group), nil
	}
	if err := s.spillGroup(); err != nil {
		return nil, err
	}
	if err := s.reducePiles(); err != nil {
		return nil, err
	}
	s.total = s.piles.values
	return s.tournament(s.piles.cursors(0, len(s.piles.spans))), nil
}

// emit passes every value to visit, and reports whether it took them all.
func (s *sorter[T]) emit(visit func(T) bool) (whole bool, err error) {
	t, err := s.final()
	if err != nil {
		return false, err
	}
	r := s.run
	r.meter.reset(0, s.total)
	for {
		block, bytes, err := t.next()
		for _, v := range block {
			if r.stopped.Load() {
				return false, r.interruption()
			}
			if !visit(v) {
				return false, nil
			}
			r.meter.step()
		}
		if r.meter.advance(0, bytes); err != nil || len(block) == 0 {
			return true, err
		}
	}
}

func (s *sorter[T]) closeGroup() {
	for _, c := range s.group {
		c.close()
	}
	s.group, s.bytes, s.streams = nil, 0, 0
}

func (s *sorter[T]) close() {
	s.closeGroup()
	if s.piles != nil {
		s.piles.close()
	}
}
