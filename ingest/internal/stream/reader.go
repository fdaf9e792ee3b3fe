// Package stream is what the formats that are read from front to back have in common: a buffered reader that lets
// large records bypass its buffer, decompression, and an arena that packs records into a loader's buffers.
package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"sync"

	"github.com/millrace/millrace/ingest/internal/listing"
)

const (
	// A fill of the buffer starts small, so that little of a large record passes through it, and doubles for as long
	// as records are small.
	minFill = 4 << 10
	maxFill = 128 << 10
	// bypass is the size from which a read or a skip is worth a system call of its own.
	bypass = 16 << 10
)

// ErrCut reports a file that ends in mid-record. It matches [io.ErrUnexpectedEOF].
var ErrCut = fmt.Errorf("the file is cut short: %w", io.ErrUnexpectedEOF)

var readers = sync.Pool{New: func() any { return &Reader{buffer: make([]byte, maxFill)} }}

// A Reader reads one file, which may be compressed. Offsets count decompressed bytes.
type Reader struct {
	ctx    context.Context
	source io.Reader
	close  func() error
	seeker io.Seeker // nil if bytes must be read to be skipped
	size   int64     // of source, or a bound on it
	taken  int64     // from source

	buffer     []byte
	start, end int // of the unread bytes
	fill       int
}

// Open opens a listed file.
func Open(ctx context.Context, fsys fs.FS, file listing.File) (*Reader, error) {
	f, err := listing.Open(ctx, fsys, file)
	if err != nil {
		return nil, err
	}
	r := newReader(ctx, f, f.Close, file.Size)
	r.seeker, _ = f.(io.Seeker)
	return r, nil
}

func newReader(ctx context.Context, source io.Reader, closer func() error, size int64) *Reader {
	r := readers.Get().(*Reader)
	*r = Reader{ctx: ctx, source: source, close: closer, size: size, buffer: r.buffer, fill: minFill}
	return r
}

// Close closes the file. The Reader must not be used again.
func (r *Reader) Close() error {
	err := r.close()
	*r = Reader{buffer: r.buffer}
	readers.Put(r)
	return err
}

// Offset returns how many bytes have been read or skipped.
func (r *Reader) Offset() int64 { return r.taken - int64(r.end-r.start) }

// Holds reports whether n more bytes may be there. It is certain of a plain file.
func (r *Reader) Holds(n int64) bool { return n <= r.size-r.Offset() }

// Peek returns the next n bytes, at most 4 KiB, without consuming them. They are valid until the next call. If there
// are fewer it returns those, with [io.EOF] for none and [ErrCut] for some.
func (r *Reader) Peek(n int) ([]byte, error) {
	if r.end-r.start >= n {
		return r.buffer[r.start : r.start+n], nil
	}
	return r.refill(n)
}

// Next is [Reader.Peek], but consumes the bytes.
func (r *Reader) Next(n int) ([]byte, error) {
	p, err := r.Peek(n)
	r.start += len(p)
	return p, err
}

// Need is [Reader.Next] for bytes that must be there: it never returns [io.EOF].
func (r *Reader) Need(n int) ([]byte, error) {
	p, err := r.Next(n)
	return p, cut(err)
}

func (r *Reader) refill(n int) ([]byte, error) {
	r.start, r.end = 0, copy(r.buffer, r.buffer[r.start:r.end])
	fill := r.fill
	r.fill = min(2*r.fill, maxFill)
	got, err := r.take(r.buffer[r.end:fill], n-r.end)
	if r.end += got; r.end > 0 {
		err = cut(err)
	}
	return r.buffer[:min(n, r.end)], err
}

// take reads at least least bytes from the source. At its end the error is io.EOF, however many there were.
func (r *Reader) take(p []byte, least int) (n int, err error) {
	for n < least && err == nil {
		if err = r.ctx.Err(); err == nil {
			var got int
			got, err = r.source.Read(p[n:])
			n += got
		}
	}
	if r.taken += int64(n); n >= least {
		return n, nil
	}
	if err != io.EOF && errors.Is(err, io.EOF) { //nolint:errorlint // telling the two apart is the point
		// A failure that wraps io.EOF, as a dropped connection does, must not pass for the end of the file.
		err = errors.New(err.Error())
	}
	return n, err
}

// cut turns the end of the file into an error, for a caller that needed more.
func cut(err error) error {
	if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // one that is wrapped is some other failure
		return ErrCut
	}
	return err
}

// ReadFull fills p, or fails; at the end of the file with [ErrCut].
func (r *Reader) ReadFull(p []byte) error {
	for {
		n := copy(p, r.buffer[r.start:r.end])
		r.start += n
		switch p = p[n:]; {
		case len(p) == 0:
			return nil
		case len(p) >= bypass:
			r.fill = minFill
			_, err := r.take(p, len(p))
			return cut(err)
		}
		if _, err := r.refill(1); err != nil {
			return cut(err)
		}
	}
}

// Skip passes over n bytes, or fails; at the end of the file with [ErrCut].
func (r *Reader) Skip(n int64) error {
	if !r.Holds(n) {
		return ErrCut
	}
	for {
		step := min(n, int64(r.end-r.start))
		r.start += int(step)
		switch n -= step; {
		case n == 0:
			return nil
		case n >= bypass && r.seeker != nil:
			r.fill = minFill
			r.taken += n
			_, err := r.seeker.Seek(r.taken, io.SeekStart)
			return err
		}
		if _, err := r.refill(1); err != nil {
			return cut(err)
		}
	}
}

// End returns [io.EOF] if nothing follows, which for a compressed file also verifies its checksum.
func (r *Reader) End() error {
	if _, err := r.Peek(1); err != nil {
		return err
	}
	return fmt.Errorf("unexpected data at byte %d", r.Offset())
}

// Read implements [io.Reader].
func (r *Reader) Read(p []byte) (int, error) {
	if r.start == r.end {
		return r.take(p, min(len(p), 1))
	}
	n := copy(p, r.buffer[r.start:r.end])
	r.start += n
	return n, nil
}

// saturate multiplies without overflow.
func saturate(a, b int64) int64 { return min(a, math.MaxInt64/b) * b }
