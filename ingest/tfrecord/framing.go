package tfrecord

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/stream"
)

// A record is a header (the payload's length and the length's checksum), the payload, and a footer (its checksum).
const (
	headerSize = 8 + 4
	footerSize = 4
)

// ErrChecksum reports a length or a payload that does not match its checksum.
var ErrChecksum = errors.New("checksum mismatch")

type checksums struct{ table *crc32.Table }

func newChecksums() checksums { return checksums{crc32.MakeTable(crc32.Castagnoli)} }

// of returns the masked CRC-32C of p.
func (c checksums) of(p []byte) uint32 {
	return bits.RotateLeft32(crc32.Checksum(p, c.table), -15) + 0xa282ead8
}

func (c checksums) validHeader(header []byte) bool {
	return c.of(header[:8]) == binary.LittleEndian.Uint32(header[8:])
}

type reader struct {
	*stream.Reader
	sums checksums
}

// length reads a header. At the end of the file the error is io.EOF.
func (r reader) length() (int64, error) {
	header, err := r.Next(headerSize)
	if err != nil {
		return 0, err
	}
	if !r.sums.validHeader(header) {
		if r.Offset() == headerSize {
			return 0, fmt.Errorf("not a TFRecord file, or damaged at its start: %w", ErrChecksum)
		}
		return 0, fmt.Errorf("the length at byte %d: %w", r.Offset()-headerSize, ErrChecksum)
	}
	return int64(min(binary.LittleEndian.Uint64(header), 1<<62)), nil
}

// skip passes over n records, and returns how many there were.
func (r reader) skip(n int64) (int64, error) {
	for i := range n {
		length, err := r.length()
		if err == nil {
			err = r.Skip(length + footerSize)
		}
		if err != nil {
			return i, err
		}
	}
	return n, nil
}

// next reads a record's payload into arena.
func (r reader) next(arena *stream.Arena) ([]byte, error) {
	arena.Begin()
	length, err := r.length()
	if err != nil {
		return nil, err
	}
	bad := arena.Append(r.Reader, length, 0)
	if stream.Fatal(bad) {
		return nil, bad
	}
	footer, err := r.Need(footerSize)
	switch {
	case err != nil:
		return nil, err
	case bad != nil:
		return nil, bad
	case r.sums.of(arena.Record()) != binary.LittleEndian.Uint32(footer):
		at := r.Offset() - footerSize - length
		return nil, &ingest.RecordError{Err: fmt.Errorf("the payload at byte %d: %w", at, ErrChecksum)}
	}
	return arena.Record(), nil
}
