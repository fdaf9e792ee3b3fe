package recordfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/stream"
)

const firstBuffer = 64 << 10

// A reader implements [stream.Records]. It is no [bufio.Scanner], which would make a record of what came before a
// failed read, and silently drop one that the file's end cuts short.
type reader struct {
	in    *stream.Reader
	split bufio.SplitFunc
	pool  *ingest.Pool

	buffer []byte
	data   []byte // what of buffer is not yet split
	err    error  // what follows data: io.EOF, a failure, or nil for more
}

// Next implements [stream.Records].
func (r *reader) Next(arena *stream.Arena) (ingest.Record[[]byte], error) {
	token, err := r.token()
	if err == nil {
		_, err = arena.Append(r.in, len(token), 0, 0)
	}
	if err != nil {
		return ingest.Record[[]byte]{}, err
	}
	value := arena.Record()
	return ingest.Record[[]byte]{Value: value, Size: int64(copy(value, token))}, nil
}

// Skip implements [stream.Records].
func (r *reader) Skip() error {
	_, err := r.token()
	return err
}

// Close implements [stream.Records].
func (r *reader) Close() error { return r.in.Close() }

// token returns the next record, which is valid until the next call.
func (r *reader) token() ([]byte, error) {
	for {
		atEOF := r.err == io.EOF //nolint:errorlint // a reader's end is never wrapped
		for len(r.data) > 0 {
			n, token, err := r.split(r.data, atEOF)
			switch {
			case errors.Is(err, bufio.ErrFinalToken):
				n, r.err = len(r.data), io.EOF
			case err != nil:
				return nil, fmt.Errorf("splitting: %w", err)
			case n < 0 || n > len(r.data) || n == 0 && token != nil:
				return nil, fmt.Errorf("the split function advanced by %d of %d bytes", n, len(r.data))
			case n == 0 && atEOF:
				return nil, stream.ErrCut
			}
			if r.data = r.data[n:]; token != nil {
				return token, nil
			}
			if n == 0 {
				break
			}
		}
		if r.err != nil {
			return nil, r.err
		}
		r.fill()
	}
}

// fill reads until the buffer is full, having doubled it if one record takes most of it. So the split function goes
// over a long record only a few times.
func (r *reader) fill() {
	if r.err = r.pool.Check(int64(len(r.data))); r.err != nil {
		return
	}
	if 2*len(r.data) >= len(r.buffer) {
		r.buffer = make([]byte, max(2*len(r.data), firstBuffer))
	}
	n := copy(r.buffer, r.data)
	for n < len(r.buffer) && r.err == nil {
		var got int
		got, r.err = r.in.Read(r.buffer[n:])
		n += got
	}
	r.data = r.buffer[:n]
}
