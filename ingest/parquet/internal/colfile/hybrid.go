package colfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/parquet-go/bitpack"
)

var errShortPage = errors.New("the page has fewer values than its header states")

// A hybrid decodes the mix of repeated and bit-packed runs that holds levels, dictionary indexes and booleans. It
// decodes only what is asked for, since a few bytes can stand for billions of values.
type hybrid struct {
	data  []byte // after the current run
	width uint   // bits a value, at most 32

	left   int    // values left in the current run
	packed []byte // the run, or nil if it repeats value
	at     uint   // index of the next value in packed
	value  int32
}

func (h *hybrid) nextRun() error {
	for h.left == 0 {
		header, n := binary.Uvarint(h.data)
		if n <= 0 || header>>32 != 0 {
			return errShortPage
		}
		h.data = h.data[n:]
		count := int(header >> 1)
		switch size := int(h.width+7) / 8; {
		case header&1 == 0 && size > len(h.data):
			return errShortPage
		case header&1 == 0:
			h.left, h.packed, h.value = count, nil, 0
			for i, b := range h.data[:size] {
				h.value |= int32(b) << (8 * i)
			}
			h.data = h.data[size:]
		case h.width == 0:
			h.left, h.packed, h.value = 8*count, nil, 0
		default:
			if h.left, size = 8*count, count*int(h.width); size > len(h.data) {
				// Some writers leave out the padding of the last run.
				h.left, size = 8*len(h.data)/int(h.width), len(h.data)
			}
			h.packed, h.at, h.data = h.data[:size], 0, h.data[size:]
		}
	}
	return nil
}

// read fills dst.
func (h *hybrid) read(dst []int32) error {
	for len(dst) > 0 {
		if err := h.nextRun(); err != nil {
			return err
		}
		n := min(h.left, len(dst))
		if h.packed == nil {
			repeat(dst[:n], h.value)
		} else {
			h.unpack(dst[:n])
		}
		h.left, dst = h.left-n, dst[n:]
	}
	return nil
}

// levels fills dst with values of at most limit, which sets the width.
func (h *hybrid) levels(dst []uint8, limit uint8) error {
	for len(dst) > 0 {
		if err := h.nextRun(); err != nil {
			return err
		}
		n, highest := min(h.left, len(dst)), uint8(h.value)
		switch {
		case h.packed != nil:
			highest = h.unpackLevels(dst[:n])
		case n <= 32 && len(dst) >= 32:
			// Short lists make short runs. Writing too much, for the next run to cover, spares a loop.
			lanes := uint64(highest) * eachByte
			binary.LittleEndian.PutUint64(dst[24:], lanes)
			binary.LittleEndian.PutUint64(dst[16:], lanes)
			binary.LittleEndian.PutUint64(dst[8:], lanes)
			binary.LittleEndian.PutUint64(dst, lanes)
		default:
			repeat(dst[:n], highest)
		}
		if highest > limit {
			return fmt.Errorf("a level of %d in a column whose deepest is %d", highest, limit)
		}
		h.left, dst = h.left-n, dst[n:]
	}
	return nil
}

func levelDecoder(data []byte, limit uint8) hybrid {
	return hybrid{data: data, width: uint(bits.Len8(limit))}
}

func (h *hybrid) unpack(dst []int32) {
	for ; len(dst) > 0 && h.at%8 != 0; dst = dst[1:] {
		dst[0] = int32(h.next())
	}
	unpack(dst, h.packed[h.at/8*h.width:], h.width)
	h.at += uint(len(dst))
}

// unpackLevels returns a bound on the levels that is exact if the width has room for one that is too high.
func (h *hybrid) unpackLevels(dst []uint8) (highest uint8) {
	for len(dst) > 0 {
		if h.width == 1 && h.at%8 == 0 && len(dst) >= 8 {
			// Copy the byte to all eight lanes, keep one bit in each, and carry that to the lane's top.
			lanes := uint64(h.packed[h.at/8]) * eachByte & 0x8040201008040201
			binary.LittleEndian.PutUint64(dst, (lanes+0x7f*eachByte)>>7&eachByte)
			h.at, dst = h.at+8, dst[8:]
			continue
		}
		if h.width == 2 && h.at%4 == 0 && len(dst) >= 4 {
			b := h.packed[h.at/4]
			dst[0], dst[1], dst[2], dst[3] = b&3, b>>2&3, b>>4&3, b>>6
			highest = max(highest, b&3, b>>2&3, b>>4&3, b>>6)
			h.at, dst = h.at+4, dst[4:]
			continue
		}
		dst[0] = uint8(h.next())
		highest, dst = max(highest, dst[0]), dst[1:]
	}
	return highest
}

const eachByte = 0x0101010101010101

func (h *hybrid) next() uint64 {
	h.at++
	return bitsAt(h.packed, (h.at-1)*h.width, h.width)
}

// unpack decodes len(dst) values from src, which holds at least as many.
func unpack[T int32 | int64](dst []T, src []byte, width uint) {
	switch {
	case width == 0 || len(dst) == 0:
		clear(dst)
	case cap(src) >= bitpack.ByteCount(width*uint(len(dst)))+bitpack.PaddingInt64:
		bitpack.Unpack(dst, src, width)
	default: // the kernels read past the end
		for i := range dst {
			dst[i] = T(bitsAt(src, uint(i)*width, width))
		}
	}
}

// bitsAt returns width bits of src, from the given bit on, least significant first.
func bitsAt(src []byte, bit, width uint) (v uint64) {
	for got := uint(0); got < width; got += 8 - (bit+got)%8 {
		v |= uint64(src[(bit+got)/8]>>((bit+got)%8)) << got
	}
	return v & (1<<width - 1)
}

// repeat fills dst with v.
func repeat[T any](dst []T, v T) {
	n := min(len(dst), 16)
	for i := range dst[:n] {
		dst[i] = v
	}
	for n < len(dst) {
		n += copy(dst[n:], dst[:n])
	}
}
