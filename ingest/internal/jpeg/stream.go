package jpeg

import (
	"bytes"
	"encoding/binary"

	"github.com/millrace/millrace/ingest/internal/scratch"
)

const (
	// maxScanBytes keeps a bit's position within 32 bits.
	maxScanBytes = 1 << 28
	// idleBytes is the length of the zeros that a stream starts with, for idle lanes to read.
	idleBytes = 8
	// slackBytes follow a stream's data. A lane is not stopped by the end of the
	// data but by the end of its route, and may read this far before that.
	slackBytes = routeBlocks*64*maxSymbolBits/8 + 16
)

// A stream is the entropy-coded data of one scan, without stuffed bytes and
// restart markers, so that any bit can be found by its position.
type stream struct {
	bytes []byte
	// bounds has the position at which each restart interval starts, and then
	// the position at which the last one ends.
	bounds []uint32
}

func (s *stream) end() uint32 { return s.bounds[len(s.bounds)-1] }

// load takes a scan of so many restart intervals from the front of src, and
// returns what follows it.
func (s *stream) load(src []byte, intervals int, k *kernels) (rest []byte, err error) {
	if len(src) > maxScanBytes {
		return nil, unsupported("256 MiB or larger")
	}
	s.bytes = scratch.Resized(s.bytes, idleBytes+len(src)+slackBytes)
	clear(s.bytes[:idleBytes])
	n := idleBytes
	s.bounds = append(s.bounds[:0], idleBytes*8)
	for {
		read, written := k.unstuff(s.bytes[n:], src)
		src, n = src[read:], n+written
		for len(src) > 1 && src[1] == 0xff { // fill bytes
			src = src[1:]
		}
		if len(src) > 1 && src[1] == 0 {
			continue
		}
		s.bounds = append(s.bounds, uint32(n)*8)
		done := len(s.bounds) - 1
		switch {
		case done == intervals:
			clear(s.bytes[n : n+8])
			return src, nil
		case len(src) < 2 || src[1]&^7 != markerRST0:
			return nil, errCut
		case src[1]&7 != byte(done-1)&7:
			return nil, damaged("a restart marker out of order")
		}
		src = src[2:]
	}
}

// unstuffPlain copies src to dst, with 0xff for each 0xff 0x00, up to the first
// other 0xff. dst is longer than src by at least 32 bytes.
func unstuffPlain(dst, src []byte) (read, written int) {
	for {
		n := bytes.IndexByte(src[read:], 0xff)
		if n < 0 {
			n = len(src) - read
		}
		copy(dst[written:], src[read:read+n])
		read, written = read+n, written+n
		if read+1 >= len(src) || src[read+1] != 0 {
			return read, written
		}
		dst[written] = 0xff
		read, written = read+2, written+1
	}
}

// window returns the bits from pos on, at the top of a word. At least 57 are valid.
func window(data []byte, pos uint32) uint64 {
	at := int(pos >> 3)
	return binary.BigEndian.Uint64(data[at:at+8]) << (pos & 7)
}

// overrun is the error for a block that could not be finished at pos, in an
// interval that ends at end.
func overrun(pos, end uint32) error {
	if pos+maxCodeBits > end {
		return errCut
	}
	return errCode
}
