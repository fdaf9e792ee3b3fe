package stream

import (
	"fmt"

	"github.com/millrace/millrace/ingest"
)

const (
	// Records from this size have a buffer each, so that a shuffle frees them singly; smaller ones share a block.
	ownBuffer = 4 << 10
	blockSize = 64 << 10
)

// An Arena lays records out in a pool's buffers, one after another, each in one piece. The zero value with Pool set
// is ready to use.
type Arena struct {
	Pool *ingest.Pool

	buffer     *ingest.Buffer
	room       []byte // buffer's bytes
	start, end int    // of the record in hand
	shared     bool   // later records may use what is left of buffer
}

// Begin starts a record. The one before it must have been yielded or given up.
func (a *Arena) Begin() {
	if !a.shared {
		a.Close()
	}
	a.start = a.end
}

// Append adds to the record head bytes for the caller to fill, then the next n bytes of r, and returns the two
// together. If the record has to move, it gets spare bytes of room to grow further.
//
// Nothing is allocated for bytes that the file cannot hold. If they would put the record over the pool's limit they
// are skipped, and the error is an [*ingest.RecordError].
func (a *Arena) Append(r *Reader, head int, n, spare int64) ([]byte, error) {
	size := int64(a.end-a.start+head) + n
	if err := a.Pool.Check(size); err != nil {
		if skipErr := r.Skip(n); skipErr != nil {
			return nil, fmt.Errorf("%w, and %w", err, skipErr)
		}
		return nil, &ingest.RecordError{Err: err}
	}
	if a.buffer == nil || size > int64(len(a.room)-a.start) || (a.shared && size >= ownBuffer) {
		if !r.Holds(n) {
			return nil, ErrCut
		}
		if err := a.move(size, spare); err != nil {
			return nil, err
		}
	}
	added := a.room[a.end : a.start+int(size)]
	a.end += len(added)
	return added, r.ReadFull(added[head:])
}

func (a *Arena) move(size, spare int64) error {
	want, shared := size+spare, size < ownBuffer
	if shared {
		want = blockSize
	}
	if a.Pool.Check(want) != nil {
		want, shared = size, false
	}
	buffer, err := a.Pool.Get(want)
	if err != nil {
		return err
	}
	moved := copy(buffer.Bytes, a.Record())
	a.buffer.Release()
	a.buffer, a.room, a.start, a.end, a.shared = buffer, buffer.Bytes, 0, moved, shared
	return nil
}

// Record returns the record in hand.
func (a *Arena) Record() []byte { return a.room[a.start:a.end:a.end] }

// Close gives the buffer back.
func (a *Arena) Close() {
	a.buffer.Release()
	*a = Arena{Pool: a.Pool}
}
