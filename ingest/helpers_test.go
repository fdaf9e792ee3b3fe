package ingest_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line gives another
	goleak.VerifyTestMain(m)
}

// tb is what *testing.T and *rapid.T have in common.
type tb interface {
	Helper()
	Context() context.Context
	Fatalf(string, ...any)
}

// An id says where a record belongs.
type id struct {
	Part  int
	Index int64
}

// A paged source makes up records of bytes in buffers from the pool, perPage to
// each. A record is filled with its id, so memory that is reused too soon shows.
type paged struct {
	counts    []int
	size      func(id) int // at least 16
	perPage   int
	uncounted bool
	memory    int64
	unpooled  bool
	unsized   bool

	yielded atomic.Int64 // bytes
	reads   atomic.Int64
}

func fixed(size int) func(id) int { return func(id) int { return size } }

func repeat(parts, records int) []int {
	counts := make([]int, parts)
	for i := range counts {
		counts[i] = records
	}
	return counts
}

func (s *paged) Parts() []ingest.Part {
	parts := make([]ingest.Part, len(s.counts))
	for i, n := range s.counts {
		parts[i] = ingest.Part{Name: fmt.Sprint("part-", i), Records: int64(n), Bytes: ingest.Unknown, Memory: s.memory}
		if s.uncounted {
			parts[i].Records = ingest.Unknown
		}
	}
	return parts
}

func (s *paged) Read(_ context.Context, part int, from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[[]byte], error] {
	if s.unpooled {
		pool = nil
	}
	return func(yield func(ingest.Record[[]byte], error) bool) {
		s.reads.Add(1)
		for index, count := from, int64(s.counts[part]); index < count; {
			perPage := int64(max(s.perPage, 1))
			end, bytes := min((index/perPage+1)*perPage, count), 0
			for i := index; i < end; i++ {
				bytes += s.size(id{part, i})
			}
			page, err := pool.Get(int64(bytes))
			if err != nil {
				yield(ingest.Record[[]byte]{}, err)
				return
			}
			for rest := page.Bytes; index < end; index++ {
				value := rest[:s.size(id{part, index})]
				rest = rest[len(value):]
				stamp := uint64(part)<<32 | uint64(index)
				binary.LittleEndian.PutUint64(value, stamp)
				binary.LittleEndian.PutUint64(value[len(value)-8:], stamp)
				s.yielded.Add(int64(len(value)))
				if !yield(ingest.Record[[]byte]{Value: value, Size: when(!s.unsized, int64(len(value)))}, nil) {
					return
				}
			}
			page.Release()
		}
	}
}

// idOf returns the id in a record of a paged source, or a part of -1 if its two ends differ.
func idOf(value []byte) id {
	stamp := binary.LittleEndian.Uint64(value)
	if stamp != binary.LittleEndian.Uint64(value[len(value)-8:]) {
		return id{Part: -1}
	}
	return id{int(stamp >> 32), int64(uint32(stamp))}
}

// copier marks a batcher as keeping no reference to its values.
type copier[T, B any] struct{ ingest.Batcher[T, B] }

func (copier[T, B]) Copies() bool { return true }

// keys batches the keys of records, after checking that each value is the one
// that its key names.
func keys[T any](identify func(T) id, copies bool) ingest.Batcher[T, []ingest.Key] {
	next := ingest.Slices[ingest.Key]()
	if copies {
		next = copier[ingest.Key, []ingest.Key]{next}
	}
	return ingest.Map(func(_ context.Context, key ingest.Key, value T) (ingest.Key, error) {
		if got := identify(value); got != (id{key.Part, key.Index}) {
			panic(fmt.Sprintf("record %v came with the key %v", got, key))
		}
		return key, nil
	}, next)
}

// A dataset makes loaders of keys, whatever its records are.
type dataset struct {
	ids    []id // in listing order
	loader func(ingest.Options) (*ingest.Loader[[]ingest.Key], error)
}

func (s *paged) dataset(copies bool) dataset {
	var d dataset
	for part, n := range s.counts {
		for index := range int64(n) {
			d.ids = append(d.ids, id{part, index})
		}
	}
	d.loader = func(o ingest.Options) (*ingest.Loader[[]ingest.Key], error) {
		return ingest.NewLoader(s, keys(idOf, copies), o)
	}
	return d
}

func (d dataset) open(t tb, o ingest.Options) *ingest.Loader[[]ingest.Key] {
	t.Helper()
	loader, err := d.loader(o)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return loader
}

const all = -1

// take returns copies of the first n batches of an epoch.
func take[E any](t tb, loader *ingest.Loader[[]E], epoch, n int) [][]E {
	t.Helper()
	batches := [][]E{}
	if n == 0 {
		return batches
	}
	for batch, err := range loader.Epoch(t.Context(), epoch) {
		if err != nil {
			t.Fatalf("%v", err)
		}
		if batch.Len != len(batch.Data) {
			t.Fatalf("a batch of %d has Len %d", len(batch.Data), batch.Len)
		}
		batches = append(batches, append([]E{}, batch.Data...))
		batch.Release()
		if len(batches) == n {
			break
		}
	}
	return batches
}

// drain runs an epoch, and returns the records received and its error.
func drain[E any](ctx context.Context, loader *ingest.Loader[[]E]) (records []E, _ error) {
	for batch, err := range loader.Epoch(ctx, 0) {
		if err != nil {
			return records, err
		}
		records = append(records, batch.Data...)
	}
	return records, nil
}

// stored returns a state as it comes back from a file.
func stored(t tb, state ingest.State) ingest.State {
	t.Helper()
	data, err := json.Marshal(state)
	var back ingest.State
	if err == nil {
		err = json.Unmarshal(data, &back)
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	return back
}

func must[V any](v V, err error) V {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// mentions fails the test unless err is one of this package's, with all the texts.
func mentions(t tb, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.HasPrefix(err.Error(), "ingest: ") || !strings.Contains(err.Error(), text) {
			t.Fatalf("got the error %v, want one that mentions %q", err, text)
		}
	}
}

// drawPaged draws datasets of every shape: folders, a single shard, empty parts,
// records with their own buffers and pages of many, counted or not.
func drawPaged(t *rapid.T) dataset {
	most := rapid.SampledFrom([]int{1, 5, 40, 400}).Draw(t, "most records")
	spread := rapid.SampledFrom([]int{1, 100, 5000}).Draw(t, "spread of sizes")
	s := &paged{
		counts:    rapid.SliceOfN(rapid.IntRange(0, most), 0, min(1200/most, 60)).Draw(t, "counts"),
		size:      func(r id) int { return 16 + (r.Part*7919+int(r.Index)*104729)%spread },
		perPage:   rapid.SampledFrom([]int{1, 2, 7, 1000}).Draw(t, "per page"),
		uncounted: rapid.Bool().Draw(t, "uncounted"),
		memory:    rapid.SampledFrom([]int64{0, 0, 3000, 1 << 30}).Draw(t, "memory"),
	}
	return s.dataset(rapid.Bool().Draw(t, "copies"))
}

// drawOrder draws the options that decide the batches.
func drawOrder(t *rapid.T) ingest.Options {
	return ingest.Options{
		BatchSize: rapid.SampledFrom([]int{1, 3, 8, 32}).Draw(t, "batch size"),
		Shuffle:   rapid.IntRange(0, 3).Draw(t, "shuffle") != 1,
		Seed:      rapid.Uint64().Draw(t, "seed"),
		Window:    rapid.SampledFrom([]int64{4 << 10, 32 << 10, 256 << 10, 0, 1}).Draw(t, "window"),
		Ranks:     drawRanks(t),
	}
}

func drawRanks(t *rapid.T) int { return rapid.SampledFrom([]int{1, 2, 3, 1, 16}).Draw(t, "ranks") }

// drawSpeed returns o for a rank, with any of the options that must change no batch.
func drawSpeed(t *rapid.T, o ingest.Options, rank int) ingest.Options {
	o.Rank = rank
	o.Workers = rapid.SampledFrom([]int{1, 2, 7}).Draw(t, "workers")
	o.Readers = rapid.SampledFrom([]int{0, 1, 3}).Draw(t, "readers")
	o.Prefetch = rapid.SampledFrom([]int{0, 1, 5}).Draw(t, "prefetch")
	if o.Window != 0 && rapid.Bool().Draw(t, "tight") {
		o.Budget = o.Window*3/2 + 1
	}
	return o
}

// numbers is a source that counts from 0, through so many parts of so many records.
func numbers(parts, records int) *ingesttest.Source[int] {
	values := make([][]int, parts)
	for n := range parts * records {
		values[n/records] = append(values[n/records], n)
	}
	return ingesttest.Memory(values...)
}

// each batches numbers as they are, after calling f on each.
func each(f func(context.Context, int) error) ingest.Batcher[int, []int] {
	return ingest.Map(func(ctx context.Context, _ ingest.Key, n int) (int, error) { return n, f(ctx, n) }, ingest.Slices[int]())
}

func numberLoader(src ingest.Source[int], o ingest.Options) *ingest.Loader[[]int] {
	return must(ingest.NewLoader(src, ingest.Slices[int](), o))
}
