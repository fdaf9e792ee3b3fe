package stream

import "github.com/millrace/millrace/ingest"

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

// Grow adds n bytes to the record, and returns them to be filled. If the record has to move, it gets spare bytes of
// room to grow further. The error wraps [ingest.ErrTooLarge] if the record is over the pool's limit.
func (a *Arena) Grow(n, spare int64) ([]byte, error) {
	size := int64(a.end-a.start) + n
	if n > int64(len(a.room)-a.end) || (a.shared && size >= ownBuffer) {
		if err := a.move(size, spare); err != nil {
			return nil, err
		}
	}
	a.end += int(n)
	return a.room[a.end-int(n) : a.end : a.end], nil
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
