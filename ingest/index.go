package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/panics"
)

// An Index holds the record counts of a dataset whose format states none. Ranks
// need them to get equal shares, and without an index each scans the dataset
// before its first batch. An index serves any subset of its parts.
type Index struct {
	parts []indexEntry
}

type indexEntry struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Bytes   int64  `json:"bytes"`
	Records *int64 `json:"records"` // a pointer, so that a missing count is not zero
}

type indexFile struct {
	Version int          `json:"version"`
	Parts   []indexEntry `json:"parts"`
}

const (
	indexVersion = 1
	maxRecords   = 1 << 40 // in a part
)

// BuildIndex counts the records of src. If parts are damaged it returns a
// [*PartError] for each, joined, together with an index of the others.
func BuildIndex[T any](ctx context.Context, src Source[T]) (*Index, error) {
	parts := listParts(src)
	tallies, err := scan(ctx, src, parts, listedCounts(parts), defaultHeadroom, DefaultMaxRecord)
	if err != nil {
		return nil, err
	}
	index := &Index{parts: []indexEntry{}}
	var damage []error
	for i, p := range parts {
		switch t, ok := tallies[i]; {
		case t.damage != nil:
			damage = append(damage, t.damage)
		case ok:
			index.parts = append(index.parts, indexEntry{p.Name, p.Version, p.Bytes, &t.records})
		}
	}
	return index, errors.Join(damage...)
}

// WriteTo writes the index as JSON.
func (x *Index) WriteTo(w io.Writer) (int64, error) {
	data, err := json.MarshalIndent(indexFile{indexVersion, x.parts}, "", "\t")
	n := 0
	if err == nil {
		n, err = w.Write(append(data, '\n'))
	}
	if err != nil {
		return int64(n), fmt.Errorf("ingest: writing index: %w", err)
	}
	return int64(n), nil
}

// ReadIndex reads what [Index.WriteTo] wrote.
func ReadIndex(r io.Reader) (*Index, error) {
	var data json.RawMessage
	if err := json.NewDecoder(r).Decode(&data); err != nil {
		return nil, fmt.Errorf("ingest: reading index: %w", err)
	}
	var file indexFile
	if err := unmarshalVersioned("index", data, indexVersion, &file); err != nil {
		return nil, err
	}
	if file.Parts == nil {
		return nil, errors.New(`ingest: not a loader's index: it has no "parts"`)
	}
	for _, e := range file.Parts {
		if e.Records == nil {
			return nil, fmt.Errorf(`ingest: reading index: %s has no "records"`, e.Name)
		}
		if *e.Records < 0 || *e.Records > maxRecords {
			return nil, fmt.Errorf("ingest: reading index: %s cannot have %d records", e.Name, *e.Records)
		}
	}
	return &Index{file.Parts}, nil
}

// fill replaces the unknown counts that x knows.
func (x *Index) fill(counts []int64, parts []Part) error {
	if x == nil {
		return nil
	}
	byName := make(map[string]indexEntry, len(x.parts))
	for _, e := range x.parts {
		byName[e.Name] = e
	}
	for i, count := range counts {
		p := parts[i]
		if e, ok := byName[p.Name]; ok && count == Unknown {
			if e.Version != p.Version || e.Bytes != p.Bytes {
				return fmt.Errorf("ingest: %s: %w since the index was built", p.Name, ErrChanged)
			}
			counts[i] = *e.Records
		}
	}
	return nil
}

// listedCounts returns the counts in a listing, or nil if none is unknown.
func listedCounts(parts []Part) []int64 {
	for _, p := range parts {
		if p.Records == Unknown {
			counts := make([]int64, len(parts))
			for i, p := range parts {
				counts[i] = p.Records
			}
			return counts
		}
	}
	return nil
}

// A tally is the count of a part. Damage that loses the rest of the part counts
// as one record, so that it falls to some rank, which reports it.
type tally struct {
	records int64
	damage  error
}

// scan counts the parts whose counts are unknown, several at a time.
func scan[T any](ctx context.Context, src Source[T], parts []Part, counts []int64, budget, maxRecord int64) (map[int]tally, error) {
	var mu sync.Mutex
	tallies := map[int]tally{}
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(int(clamp(budget/mostHeld(parts), defaultReaders)))
	started := 0
	for part, count := range counts {
		if count != Unknown || inner.Err() != nil {
			continue
		}
		started++
		group.Go(func() error {
			return panics.Call(func() error {
				t, err := countPart(inner, src, part, parts[part], maxRecord)
				if err == nil {
					mu.Lock()
					defer mu.Unlock()
					tallies[part] = t
				}
				return err
			})
		})
	}
	err := group.Wait()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if err == nil && len(tallies) < started {
		err = errGoexit
	}
	return tallies, named(err)
}

func countPart[T any](ctx context.Context, src Source[T], number int, part Part, maxRecord int64) (tally, error) {
	if counter, ok := src.(Counter); ok {
		if n, err := counter.Count(ctx, number); err == nil {
			return tally{records: n}, nil
		}
	}
	// Ranks that disagreed on a count would repeat and lose records, so damage is
	// believed only when it is met twice in the same place.
	var before tally
	for range 3 {
		t := countByReading(ctx, src, number, part, maxRecord)
		if ctx.Err() != nil || t.damage == nil || before.damage != nil && t.records == before.records {
			return t, ctx.Err()
		}
		before = t
	}
	return tally{}, fmt.Errorf("%w (it fails in another place each time, so it cannot be counted)", before.damage)
}

func countByReading[T any](ctx context.Context, src Source[T], number int, part Part, maxRecord int64) (t tally) {
	// No record is ever noted in this pool, so a released buffer is free at once.
	pool := &Pool{bank: newBank(2 * maxRecord), limit: maxRecord, wanted: 1}
	pool.begin(new(loans))
	for _, err := range src.Read(ctx, number, 0, pool) {
		if err != nil {
			if _, ok := errors.AsType[*RecordError](err); !ok {
				t.damage = locate(err, part, t.records)
			}
		}
		t.records++
		if t.damage != nil || ctx.Err() != nil {
			break
		}
	}
	return t
}
