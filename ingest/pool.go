package ingest

import "fmt"

// DefaultMaxRecord is the default limit on the size of one record or page.
const DefaultMaxRecord = 1 << 30

// A Pool lends read buffers to one call of a source's Read. A nil Pool is valid:
// it allocates, under [DefaultMaxRecord], and never reuses.
type Pool struct{}

// A Buffer is memory borrowed from a [Pool].
type Buffer struct {
	// Bytes has the length asked for, and holds garbage at first.
	Bytes []byte
}

// Check returns an error that wraps [ErrTooLarge] if n is negative or over the limit.
func (p *Pool) Check(n int64) error {
	if n < 0 || n > DefaultMaxRecord {
		return fmt.Errorf("%d bytes: %w", n, ErrTooLarge)
	}
	return nil
}

// Get borrows n bytes.
func (p *Pool) Get(n int64) (*Buffer, error) {
	if err := p.Check(n); err != nil {
		return nil, err
	}
	return &Buffer{Bytes: make([]byte, n)}, nil
}

// Release says that the source is done with the buffer.
func (b *Buffer) Release() {}
