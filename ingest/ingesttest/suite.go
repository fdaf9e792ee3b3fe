package ingesttest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/ingest"
)

// TestSource checks that src keeps the promises of [ingest.Source] and holds
// want, in listing order, as [reflect.DeepEqual] sees it. It reads src some
// dozens of times, so give it a small, undamaged dataset, best one of several
// parts with several records each.
func TestSource[T any](tb testing.TB, src ingest.Source[T], want []T) {
	tb.Helper()
	s := &suite[T]{src: src, parts: slices.Clone(src.Parts())}
	for _, check := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"listing", s.listing},
		{"reading in order", func(ctx context.Context) error { return s.inOrder(ctx, want) }},
		{"reading from an index", s.fromIndex},
		{"stopping early", s.stoppingEarly},
		{"reading concurrently", s.concurrently},
		{"loading into reused buffers", s.loading},
	} {
		if err := check.run(tb.Context()); err != nil {
			tb.Errorf("ingesttest: %s: %v", check.name, err)
			return
		}
	}
}

type suite[T any] struct {
	src     ingest.Source[T]
	parts   []ingest.Part
	records [][]ingest.Record[T] // by part
}

func (s *suite[T]) listing(context.Context) error {
	if !slices.Equal(s.src.Parts(), s.parts) {
		return errors.New("two calls of Parts differ")
	}
	names := map[string]bool{}
	for _, p := range s.parts {
		if p.Name == "" || names[p.Name] {
			return fmt.Errorf("the name %q is empty or not unique", p.Name)
		}
		if p.Records < ingest.Unknown || p.Bytes < ingest.Unknown || p.Memory < 0 {
			return fmt.Errorf("%+v has a negative field", p)
		}
		names[p.Name] = true
	}
	return nil
}

func (s *suite[T]) read(ctx context.Context, part int, from int64) ([]ingest.Record[T], error) {
	var records []ingest.Record[T]
	for record, err := range s.src.Read(ctx, part, from, nil) {
		if err == nil && record.Size < 0 {
			err = fmt.Errorf("size is %d", record.Size)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: record %d: %w", s.parts[part].Name, from+int64(len(records)), err)
		}
		records = append(records, record)
	}
	return records, nil
}

func (s *suite[T]) inOrder(ctx context.Context, want []T) error {
	for i, p := range s.parts {
		records, err := s.read(ctx, i, 0)
		if err != nil {
			return err
		}
		n := int64(len(records))
		if p.Records > 0 && p.Records != n {
			return fmt.Errorf("%s is listed with %d records and has %d", p.Name, p.Records, n)
		}
		if counter, ok := s.src.(ingest.Counter); ok {
			if count, err := counter.Count(ctx, i); err != nil || count != n {
				return errors.Join(fmt.Errorf("%s counts as %d records and has %d", p.Name, count, n), err)
			}
		}
		s.records = append(s.records, records)
	}
	all := slices.Concat(s.records...)
	if len(all) != len(want) {
		return fmt.Errorf("got %d records, want %d", len(all), len(want))
	}
	for i, record := range all {
		if !reflect.DeepEqual(record.Value, want[i]) {
			return fmt.Errorf("record %d is %s, want %s", i, brief(record.Value), brief(want[i]))
		}
	}
	return nil
}

func brief(value any) string { return fmt.Sprintf("%.300s", fmt.Sprintf("%+v", value)) }

// reread checks that reading from an index gives the same values and sizes.
func (s *suite[T]) reread(ctx context.Context, part, from int) error {
	got, err := s.read(ctx, part, int64(from))
	want := s.records[part][min(from, len(s.records[part])):]
	if err == nil && !slices.EqualFunc(got, want, func(a, b ingest.Record[T]) bool { return reflect.DeepEqual(a, b) }) {
		err = fmt.Errorf("%s from record %d: values or sizes differ from those read from the start", s.parts[part].Name, from)
	}
	return err
}

func (s *suite[T]) fromIndex(ctx context.Context) error {
	for part, records := range s.records {
		n := len(records)
		for _, from := range []int{1, n / 3, n / 2, max(n-1, 0), n, n + 1} {
			if err := s.reread(ctx, part, from); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *suite[T]) stoppingEarly(ctx context.Context) error {
	for part, records := range s.records {
		calls := 0
		s.src.Read(ctx, part, 0, nil)(func(ingest.Record[T], error) bool {
			calls++
			return false
		})
		if calls != min(len(records), 1) {
			return fmt.Errorf("%s: Read goes on after yield returns false", s.parts[part].Name)
		}
	}
	return nil
}

func (s *suite[T]) concurrently(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(8)
	for part := range s.records {
		for from := range 3 {
			group.Go(func() error { return s.reread(ctx, part, from) })
		}
	}
	return group.Wait()
}

type keyed[T any] struct {
	key   ingest.Key
	value T
}

// loading shows a value that points into a buffer which its source has released
// or written to since: every other batch is held to the end of the epoch, while
// the memory of the rest is used again.
func (s *suite[T]) loading(ctx context.Context) error {
	withKeys := ingest.Map(func(_ context.Context, key ingest.Key, value T) (keyed[T], error) {
		return keyed[T]{key, value}, nil
	}, ingest.Slices[keyed[T]]())
	for _, opts := range []ingest.Options{
		{BatchSize: 2, Ranks: 1},
		{BatchSize: 3, Ranks: 3, Shuffle: true, Window: 1 << 20},
	} {
		seen := map[[2]int64]int{}
		const epochs = 2
		for opts.Rank = 0; opts.Rank < opts.Ranks; opts.Rank++ {
			loader, err := ingest.NewLoader(s.src, withKeys, opts)
			for epoch := 0; err == nil && epoch < epochs; epoch++ {
				err = s.epoch(ctx, loader, epoch, seen)
			}
			if err != nil {
				return err
			}
		}
		for part, records := range s.records {
			for index := range records {
				if n := seen[[2]int64{int64(part), int64(index)}]; n != epochs {
					return fmt.Errorf("%s: record %d came %d times in %d epochs", s.parts[part].Name, index, n, epochs)
				}
			}
		}
	}
	return nil
}

func (s *suite[T]) epoch(ctx context.Context, loader *ingest.Loader[[]keyed[T]], epoch int, seen map[[2]int64]int) error {
	var wrong error
	finish := func(batch ingest.Batch[[]keyed[T]]) {
		for _, r := range batch.Data {
			seen[[2]int64{int64(r.key.Part), r.key.Index}]++
			if records := s.records[r.key.Part]; r.key.Index >= int64(len(records)) || !reflect.DeepEqual(r.value, records[r.key.Index].Value) {
				wrong = fmt.Errorf("%s: record %d has changed: was its buffer released before it was yielded, or written to after?",
					s.parts[r.key.Part].Name, r.key.Index)
			}
		}
		batch.Release()
	}
	var held []ingest.Batch[[]keyed[T]]
	n := epoch
	for batch, err := range loader.Epoch(ctx, epoch) {
		if err != nil {
			return err
		}
		if n++; n%2 == 0 {
			held = append(held, batch)
		} else {
			finish(batch)
		}
	}
	for _, batch := range held {
		finish(batch)
	}
	return wrong
}
