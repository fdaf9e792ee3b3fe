package colfile

import (
	"encoding/binary"
	"errors"

	"github.com/parquet-go/bitpack"
)

var errDelta = errors.New("damaged delta encoding")

// deltaStep is how many values are unpacked at once. Every miniblock holds a multiple of it.
const deltaStep = 32

// A delta decodes DELTA_BINARY_PACKED integers. Those of 32 bits come out right in the low half.
type delta struct {
	data           []byte // after the current miniblock
	minis, perMini uint64 // miniblocks in a block, and values in each
	unopened       uint64 // values after the current miniblock
	base           int64  // added to each difference of the block
	widths         []byte // of the block's other miniblocks

	packed []byte // what is left of the current miniblock
	width  uint
	left   int // values in packed

	last    int64
	ready   [deltaStep]int64 // ready[at:end] is decoded and unread
	at, end int
}

func (d *delta) reset(data []byte) error {
	*d = delta{}
	if len(data) == 0 {
		return nil // a page of nulls
	}
	var header [3]uint64
	for i := range header {
		v, n := binary.Uvarint(data)
		if n <= 0 || v>>31 != 0 {
			return errDelta
		}
		header[i], data = v, data[n:]
	}
	perBlock, minis, total := header[0], header[1], header[2]
	first, n := binary.Varint(data)
	if n <= 0 || minis == 0 || perBlock == 0 || perBlock%(minis*deltaStep) != 0 {
		return errDelta
	}
	d.data, d.minis, d.perMini = data[n:], minis, perBlock/minis
	if total > 0 {
		d.unopened, d.last, d.ready[0], d.end = total-1, first, first, 1
	}
	return nil
}

func (d *delta) nextMiniblock() error {
	if d.unopened == 0 {
		return errShortPage
	}
	if len(d.widths) == 0 {
		base, n := binary.Varint(d.data)
		if n <= 0 || uint64(len(d.data)-n) < d.minis {
			return errDelta
		}
		d.base, d.widths, d.data = base, d.data[n:][:d.minis], d.data[n:][d.minis:]
	}
	d.width, d.widths = uint(d.widths[0]), d.widths[1:]
	d.left = int(min(d.perMini, d.unopened))
	d.unopened -= uint64(d.left)
	if d.width > 64 || bitpack.ByteCount(uint(d.left)*d.width) > len(d.data) {
		return errDelta
	}
	size := min(d.perMini*uint64(d.width)/8, uint64(len(d.data)))
	d.packed, d.data = d.data[:size], d.data[size:]
	return nil
}

// rest returns the bytes that follow the integers.
func (d *delta) rest() ([]byte, error) {
	ahead := *d
	for ahead.unopened > 0 {
		if err := ahead.nextMiniblock(); err != nil {
			return nil, err
		}
	}
	return ahead.data, nil
}

func (d *delta) step() error {
	if d.left == 0 {
		if err := d.nextMiniblock(); err != nil {
			return err
		}
	}
	d.at, d.end = 0, min(d.left, deltaStep)
	values, last := d.ready[:d.end], d.last
	unpack(values, d.packed, d.width)
	for i, v := range values {
		last += v + d.base
		values[i] = last
	}
	if d.last, d.left = last, d.left-d.end; d.left > 0 {
		d.packed = d.packed[deltaStep/8*d.width:]
	}
	return nil
}

// readDeltas fills dst.
func readDeltas[T int32 | int64](d *delta, dst []T) error {
	for len(dst) > 0 {
		if d.at == d.end {
			if err := d.step(); err != nil {
				return err
			}
		}
		n := min(len(dst), d.end-d.at)
		for i, v := range d.ready[d.at:][:n] {
			dst[i] = T(v)
		}
		d.at, dst = d.at+n, dst[n:]
	}
	return nil
}
