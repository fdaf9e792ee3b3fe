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

// A reader implements [stream.Records].
type reader struct {
	in   *stream.Reader
	sums checksums
}

func (r *reader) Close() error { return r.in.Close() }

// length reads a header. At the end of the file the error is io.EOF.
func (r *reader) length() (int64, error) {
	header, err := r.in.Next(headerSize)
	if err != nil {
		return 0, err
	}
	if !r.sums.validHeader(header) {
		if r.in.Offset() == headerSize {
			return 0, fmt.Errorf("not a TFRecord file, or damaged at its start: %w", ErrChecksum)
		}
		return 0, fmt.Errorf("the length at byte %d: %w", r.in.Offset()-headerSize, ErrChecksum)
	}
	return int64(min(binary.LittleEndian.Uint64(header), 1<<62)), nil
}

func (r *reader) Skip() error {
	length, err := r.length()
	if err != nil {
		return err
	}
	return r.in.Skip(length + footerSize)
}

func (r *reader) Next(arena *stream.Arena) (record ingest.Record[Example], err error) {
	length, err := r.length()
	if err != nil {
		return record, err
	}
	payload, bad := arena.Append(r.in, 0, length, 0)
	if stream.Fatal(bad) {
		return record, bad
	}
	footer, err := r.in.Need(footerSize)
	switch {
	case err != nil:
		return record, err
	case bad != nil:
		return record, bad
	case r.sums.of(payload) != binary.LittleEndian.Uint32(footer):
		at := r.in.Offset() - footerSize - length
		return record, &ingest.RecordError{Err: fmt.Errorf("the payload at byte %d: %w", at, ErrChecksum)}
	}
	return ingest.Record[Example]{Value: arena.Record(), Size: length}, nil
}
