package ingesttest

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/internal/memsize"
)

// A Source is an [ingest.Source] of values in memory. Its methods return
// changed copies, so one Source can serve many tests at once.
type Source[T any] struct {
	parts  []ingest.Part
	values [][]T
	faults map[place]error
}

type place struct {
	part  int
	index int64
}

// Memory returns a source with a part for each slice, named part-0, part-1 and
// so on. A part's size is the memory that its values point to.
func Memory[T any](parts ...[]T) *Source[T] {
	s, measure := &Source[T]{values: parts, faults: map[place]error{}}, memsize.Used[T]()
	for i, values := range parts {
		part := ingest.Part{Name: fmt.Sprintf("part-%d", i), Records: int64(len(values))}
		for j := 0; measure != nil && j < len(values); j++ {
			part.Bytes += measure(&values[j])
		}
		s.parts = append(s.parts, part)
	}
	return s
}

// Uncounted returns a source that does not state its counts, as TFRecord and
// tar files do not.
func (s *Source[T]) Uncounted() *Source[T] {
	c := *s
	c.parts = slices.Clone(s.parts)
	for i := range c.parts {
		c.parts[i].Records = ingest.Unknown
	}
	return &c
}

// BadRecord returns a source in which one record cannot be read, because of err.
func (s *Source[T]) BadRecord(part int, index int64, err error) *Source[T] {
	return s.Cut(part, index, &ingest.RecordError{Err: err})
}

// Cut returns a source in which a part is lost from index on, because of err.
func (s *Source[T]) Cut(part int, index int64, err error) *Source[T] {
	c := *s
	c.faults = maps.Clone(s.faults)
	c.faults[place{part, index}] = err
	return &c
}

// Parts implements [ingest.Source].
func (s *Source[T]) Parts() []ingest.Part { return s.parts }

// Read implements [ingest.Source].
func (s *Source[T]) Read(_ context.Context, part int, from int64, _ *ingest.Pool) iter.Seq2[ingest.Record[T], error] {
	return func(yield func(ingest.Record[T], error) bool) {
		values := s.values[part]
		cut, cause := int64(len(values)), error(nil)
		for at, err := range s.faults {
			if _, one := err.(*ingest.RecordError); !one && at.part == part && at.index <= cut { //nolint:errorlint // BadRecord made it
				cut, cause = at.index, err
			}
		}
		for index := from; index < cut; index++ {
			record, err := ingest.Record[T]{Value: values[index]}, error(nil)
			if len(s.faults) > 0 {
				if err = s.faults[place{part, index}]; err != nil {
					record = ingest.Record[T]{}
				}
			}
			if !yield(record, err) {
				return
			}
		}
		if cause != nil {
			yield(ingest.Record[T]{}, cause)
		}
	}
}
