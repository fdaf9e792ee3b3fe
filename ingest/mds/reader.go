package mds

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/stream"
)

// A shard is a count of samples, the offset of each and of the end, its configuration as JSON, and the samples. The
// numbers are of this size.
const offsetSize = 4

// A reader implements [stream.Records].
type reader struct {
	in      *stream.Reader
	schema  *schema
	offsets []byte // of the next sample, those after it, and the end
}

func openShard(ctx context.Context, fsys fs.FS, s *shard, pool *ingest.Pool) (stream.Records[Sample], error) {
	in, err := stream.Open(ctx, fsys, s.file)
	if err != nil {
		return nil, err
	}
	if err := in.Foreign(); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	if in, err = in.Decompress(s.codec); err != nil {
		return nil, err
	}
	r := &reader{in: in, schema: s.schema}
	if err := r.readOffsets(s, pool); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return r, nil
}

func (r *reader) readOffsets(s *shard, pool *ingest.Pool) error {
	head, err := r.in.Need(offsetSize)
	if err != nil {
		return err
	}
	if count := int64(binary.LittleEndian.Uint32(head)); count != s.samples {
		return fmt.Errorf("the shard says that it has %d samples, and the index %d", count, s.samples)
	}
	// The table is no record, so a limit meant for small records does not bind it.
	size := offsetSize * (s.samples + 1)
	if err := pool.Check(size); err != nil && size > ingest.DefaultMaxRecord {
		return fmt.Errorf("the table of offsets: %w", err)
	}
	if !r.in.Holds(size) {
		return stream.ErrCut
	}
	r.offsets = make([]byte, size)
	if err := r.in.ReadFull(r.offsets); err != nil {
		return err
	}
	last := r.in.Offset()
	for i := range s.samples + 1 {
		if r.offset(i) < last {
			return fmt.Errorf("the offset of sample %d is damaged", i)
		}
		last = r.offset(i)
	}
	if last != s.size {
		return fmt.Errorf("the shard says that it has %d bytes, and the index %d", last, s.size)
	}
	return nil
}

func (r *reader) offset(i int64) int64 {
	return int64(binary.LittleEndian.Uint32(r.offsets[offsetSize*i:]))
}

func (r *reader) Close() error { return r.in.Close() }

// Skip leaves it to Next to catch up, in one seek.
func (r *reader) Skip() error {
	if len(r.offsets) == offsetSize {
		return io.EOF
	}
	r.offsets = r.offsets[offsetSize:]
	return nil
}

func (r *reader) Next(arena *stream.Arena) (record ingest.Record[Sample], err error) {
	start := r.offset(0)
	if err := r.in.Skip(start - r.in.Offset()); err != nil {
		return record, err
	}
	if r.Skip() != nil {
		return record, r.in.End()
	}
	record.Size = r.offset(0) - start
	if _, err := arena.Append(r.in, 0, record.Size, 0); err != nil {
		return record, err
	}
	// A compressed shard's checksum is verified now, while there is still a record for the failure to stand for.
	if len(r.offsets) == offsetSize {
		if err := r.in.End(); !errors.Is(err, io.EOF) {
			return record, err
		}
	}
	if record.Value, err = newSample(r.schema, arena.Record()); err != nil {
		return record, &ingest.RecordError{Err: err}
	}
	return record, nil
}
