// Package frame puts versioned, checksummed frames on a stream.
//
// A frame is a header of 22 bytes, then its payload. Integers are
// little-endian, and checksums are CRC-32C:
//
//	offset  size
//	0       4     magic, which names the format
//	4       1     version of the format
//	5       1     kind of frame, which the format defines
//	6       8     length of the payload
//	14      4     checksum of the payload
//	18      4     checksum of the 18 bytes above
//
// The header has a checksum of its own so that a damaged length is never
// believed, and so that damage is not mistaken for a newer version or for a
// write that was cut short.
package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// HeaderSize is the number of bytes that a frame adds to its payload.
const HeaderSize = 22

// Offsets of the header's fields.
const (
	atVersion    = 4
	atKind       = 5
	atLength     = 6
	atPayloadSum = 14
	atHeaderSum  = 18
)

var (
	// ErrTorn means that the stream ends inside a frame, or in zeros: its
	// writer died, or has not finished. The frames before it are good.
	ErrTorn = errors.New("frame is cut short")
	// ErrDamaged means that a checksum failed, or that the bytes are of another format.
	ErrDamaged = errors.New("frame is damaged")
	// ErrNewer means that the frame is sound, but of a later version of the format.
	ErrNewer = errors.New("written by a newer version of millrace")
	// ErrTooLarge means that a payload is over the format's limit.
	ErrTooLarge = errors.New("frame is too large")
)

// A Format describes one kind of stream.
type Format struct {
	Magic   [4]byte
	Version byte  // the version written, and the latest that is read
	Limit   int64 // the most bytes in a payload
}

func checksum(parts ...[]byte) (sum uint32) {
	table := crc32.MakeTable(crc32.Castagnoli) // built once, by the standard library
	for _, part := range parts {
		sum = crc32.Update(sum, table, part)
	}
	return sum
}

func totalLen(parts [][]byte) (n int64) {
	for _, part := range parts {
		n += int64(len(part))
	}
	return n
}

func (f Format) checkLimit(size uint64) error {
	if size > uint64(f.Limit) {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, f.Limit)
	}
	return nil
}

func (f Format) appendHeader(dst []byte, kind byte, parts [][]byte) ([]byte, error) {
	size := uint64(totalLen(parts))
	if err := f.checkLimit(size); err != nil {
		return dst, err
	}
	start := len(dst)
	dst = append(dst, f.Magic[:]...)
	dst = append(dst, f.Version, kind)
	dst = binary.LittleEndian.AppendUint64(dst, size)
	dst = binary.LittleEndian.AppendUint32(dst, checksum(parts...))
	return binary.LittleEndian.AppendUint32(dst, checksum(dst[start:])), nil
}

// Append appends to dst one frame, whose payload is the parts joined.
func (f Format) Append(dst []byte, kind byte, parts ...[]byte) ([]byte, error) {
	dst, err := f.appendHeader(dst, kind, parts)
	if err != nil {
		return dst, err
	}
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return dst, nil
}

// A Writer writes frames. It holds nothing back, so it needs no flush. It is
// not safe for concurrent use.
type Writer struct {
	format Format
	dst    io.Writer
	buf    []byte
}

// NewWriter returns a Writer of frames to dst.
func (f Format) NewWriter(dst io.Writer) *Writer {
	return &Writer{format: f, dst: dst}
}

// gatherLimit is the size up to which copying costs less than a system call.
const gatherLimit = 32 << 10

// Write writes one frame, whose payload is the parts joined. A frame of up to
// 32 KiB takes one write; larger parts are written from where they lie.
func (w *Writer) Write(kind byte, parts ...[]byte) (err error) {
	if w.buf, err = w.format.appendHeader(w.buf[:0], kind, parts); err != nil {
		return err
	}
	for _, part := range parts {
		if len(w.buf)+len(part) > gatherLimit {
			if err := w.flush(); err != nil {
				return err
			}
		}
		if len(part) <= gatherLimit {
			w.buf = append(w.buf, part...)
		} else if _, err := w.dst.Write(part); err != nil {
			return err
		}
	}
	return w.flush()
}

func (w *Writer) flush() error {
	if len(w.buf) == 0 {
		return nil
	}
	_, err := w.dst.Write(w.buf)
	w.buf = w.buf[:0]
	return err
}
