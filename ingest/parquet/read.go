package parquet

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/strided"
	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

const (
	// A block's rows are filled a column at a time, so they must stay in cache: these bound its rows and its cells.
	blockRows  = 1024
	blockCells = 16 << 10

	// localAhead gathers tiny pages into one read.
	localAhead = 32 << 10
	// remoteAhead is shared among a part's columns, so that a usual row group costs one request for each.
	remoteAhead = 16 << 20
)

func (g *rowGroup) stored() (bytes int64) {
	for _, c := range g.chunks {
		bytes += c.Stored
	}
	return bytes
}

// ahead returns how much of a chunk to ask a bucket for at once, given all that is stored.
func ahead(c colfile.Chunk, stored int64) int64 {
	if stored <= remoteAhead {
		return c.Stored
	}
	return min(c.Stored, max(8*localAhead, int64(float64(c.Stored)/float64(stored)*remoteAhead)))
}

// memory estimates what reading holds at a time. A footer does not give the sizes of pages, but writers end one at
// about a megabyte, looking every 1,024 values. It is the same wherever the file is, because it shapes the shuffle.
func (g *rowGroup) memory() (bytes int64) {
	stored := g.stored()
	for _, c := range g.chunks {
		page := min(c.Size, max(2<<20, c.Size/max(c.Entries, 1)*1024))
		bytes += max(page, ahead(c, stored))
	}
	return bytes
}

// Read implements [ingest.Source].
func (s *Source[T]) Read(ctx context.Context, part int, from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[T], error] {
	return func(yield func(ingest.Record[T], error) bool) {
		if err := s.read(ctx, &s.groups[part], from, pool, yield); err != nil {
			yield(ingest.Record[T]{}, err)
		}
	}
}

func (s *Source[T]) read(ctx context.Context, g *rowGroup, from int64, pool *ingest.Pool, yield func(ingest.Record[T], error) bool) error {
	if g.lost != nil || from >= g.rows {
		return g.lost
	}
	file, err := openFile(ctx, s.fsys, g.file)
	if err != nil {
		return err
	}
	defer file.Close()

	r, ok := s.readers.Get().(*reader[T])
	if !ok {
		r = new(reader[T])
	}
	defer s.readers.Put(r)
	defer r.close()
	in := &colfile.Input{File: file.ReaderAt, Local: file.local, Check: pool.Check, Scratch: &s.scratch}
	r.pool = pool
	if err := r.open(in, file.requests, g, from); err != nil {
		return err
	}
	for r.left > 0 {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := r.next(); err != nil {
			return err
		}
		if !r.deliver(yield) {
			return nil
		}
		r.release()
	}
	return nil
}

// A reader turns one row group into blocks of rows.
type reader[T any] struct {
	block
	rows []T

	plan       *plan
	left       int64 // rows
	limit      int   // on a block's rows
	chunks     []*colfile.Column
	partitions map[string]string
}

func (r *reader[T]) open(in *colfile.Input, requests int, g *rowGroup, from int64) error {
	n := len(g.plan.leaves)
	r.plan, r.left = g.plan, g.rows-from
	r.limit = min(blockRows, max(16, blockCells/max(n, 1)))
	_, r.partitions = partitionsOf(g.file.Name)
	for len(r.chunks) < n {
		r.chunks, r.columns = append(r.chunks, new(colfile.Column)), append(r.columns, colfile.Block{})
	}
	stored := g.stored()
	start := func(i int, leaf leaf) error {
		size := int64(localAhead)
		if !in.Local {
			size = ahead(g.chunks[i], stored)
		}
		r.chunks[i].Reset(in, leaf.Node, g.chunks[i], size, 8*r.limit)
		return r.chunks[i].Skip(from)
	}
	if requests == 1 {
		return r.eachChunk(start)
	}

	// Each column starts with a request, and waiting for them in turn would be most of a row group's time.
	var group sync.WaitGroup
	errs, turns := make([]error, n), make(chan struct{}, requests)
	for i, leaf := range g.plan.leaves {
		if !isPartition(leaf.Node) {
			turns <- struct{}{}
			group.Go(func() {
				errs[i] = start(i, leaf)
				<-turns
			})
		}
	}
	group.Wait()
	return r.eachChunk(func(i int, _ leaf) error { return errs[i] })
}

// eachChunk calls f for the leaves that are in the file.
func (r *reader[T]) eachChunk(f func(i int, leaf leaf) error) error {
	for i, leaf := range r.plan.leaves {
		if isPartition(leaf.Node) {
			continue
		}
		if err := f(i, leaf); err != nil {
			return fmt.Errorf("column %q: %w", leaf.path, err)
		}
	}
	return nil
}

// close leaves nothing of the part reachable, so that a pooled reader pins no buffer.
func (r *reader[T]) close() {
	r.release()
	for i, c := range r.chunks {
		c.Close()
		clear(r.columns[i].Bytes)
	}
	clear(r.rows[:cap(r.rows)])
	r.pool = nil
}

// next reads a block and fills its rows.
func (r *reader[T]) next() error {
	n := int(min(r.left, int64(r.limit)))
	if err := r.eachChunk(func(i int, _ leaf) (err error) {
		n, err = r.chunks[i].Fit(n)
		return err
	}); err != nil {
		return err
	}
	r.left -= int64(n)
	if err := r.eachChunk(func(i int, leaf leaf) error { return r.take(i, leaf, n) }); err != nil {
		return err
	}
	r.rows, r.sizes = slices.Grow(r.rows[:0], n)[:n], slices.Grow(r.sizes[:0], n)[:n]
	clear(r.sizes)
	if r.anyBad || len(r.bad) < n {
		r.bad, r.anyBad = make([]error, r.limit), false
	}
	for i, leaf := range r.plan.leaves {
		if isPartition(leaf.Node) {
			takePartition(&r.columns[i], leaf.Node, r.partitions, n)
		} else {
			r.measure(i, leaf)
		}
	}
	return r.plan.fill(&r.block, strided.Of(r.rows))
}

func (r *reader[T]) take(i int, leaf leaf, rows int) error {
	alloc := r.allocate
	if leaf.pooled {
		alloc = r.borrow
	}
	if err := r.chunks[i].Take(&r.columns[i], rows, alloc); err != nil {
		return err
	}
	if r.left == 0 && !r.chunks[i].Done() {
		return errors.New("it has more rows than its row group")
	}
	return nil
}

func (r *reader[T]) deliver(yield func(ingest.Record[T], error) bool) bool {
	sizes, overhead, anyBad := r.sizes[:len(r.rows)], r.plan.overhead, r.anyBad
	for i := range r.rows {
		if anyBad && r.bad[i] != nil {
			if !yield(ingest.Record[T]{}, &ingest.RecordError{Err: r.bad[i]}) {
				return false
			}
		} else if !yield(ingest.Record[T]{Value: r.rows[i], Size: sizes[i] + overhead}, nil) {
			return false
		}
	}
	return true
}
