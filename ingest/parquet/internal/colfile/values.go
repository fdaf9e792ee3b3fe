package colfile

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/format"
)

var errValueLength = errors.New("a value's length is wrong, or runs past its page")

// A span locates a byte array in a page, so that it is copied only once, when its destination is known.
type span struct {
	start, length int32
	prefix        int32 // how many bytes of the previous value come first
}

func (s span) size() int64 { return int64(s.prefix) + int64(s.length) }

// A valueDecoder decodes the values of one data page, a few at a time.
type valueDecoder struct {
	Type
	encoding format.Encoding
	page     *body
	dict     *dictionary

	at               int // offset in page of the next value; for plain booleans, in bits
	runs             hybrid
	deltas, prefixes delta

	ints    []int32
	decoded []byte
}

// plainDictionary is what version 1 files call both a dictionary and indexes into it.
const plainDictionary = format.PlainDictionary //nolint:staticcheck // deprecated for writers only

func indexed(e format.Encoding) bool { return e == format.RLEDictionary || e == plainDictionary }

// start prepares for values that begin at offset at. Head is the page's content, or the beginning of a lazy page's.
func (d *valueDecoder) start(encoding format.Encoding, head []byte, at int) (err error) {
	d.encoding, d.at = encoding, at
	data, physical := head[at:], d.Physical
	switch {
	case encoding == format.Plain && physical == format.Boolean:
		d.at *= 8
	case encoding == format.Plain:
	case indexed(encoding) && physical != format.Boolean:
		if d.runs = (hybrid{}); len(data) > 0 {
			d.runs = hybrid{width: uint(data[0]), data: data[1:]}
		}
		if d.runs.width > 32 {
			return fmt.Errorf("dictionary indexes of %d bits", d.runs.width)
		}
	case encoding == format.RLE && physical == format.Boolean:
		d.runs = hybrid{width: 1, data: data[min(4, len(data)):]}
	case encoding == format.DeltaBinaryPacked && (physical == format.Int32 || physical == format.Int64):
		return d.deltas.reset(data)
	case encoding == format.DeltaByteArray && d.Width() == 0:
		if data, err = startLengths(&d.prefixes, data); err != nil {
			return err
		}
		fallthrough
	case encoding == format.DeltaLengthByteArray && d.Width() == 0:
		data, err = startLengths(&d.deltas, data)
		d.at = len(head) - len(data)
		if err == nil && len(data) == 0 && len(head) < d.page.size {
			return errShortPage // the lengths may go on after the head
		}
	case encoding == format.ByteStreamSplit && physical != format.Boolean && physical != format.ByteArray:
		d.encoding = format.Plain
		return d.unsplit(data)
	default:
		return fmt.Errorf("%v values in the encoding %v (%d): %w", physical, encoding, encoding, errors.ErrUnsupported)
	}
	return err
}

func startLengths(d *delta, data []byte) (rest []byte, err error) {
	if err := d.reset(data); err != nil {
		return nil, err
	}
	return d.rest()
}

// unsplit rewrites data, which holds the first byte of every value, then the second, and so on, as plain values.
func (d *valueDecoder) unsplit(data []byte) error {
	width := max(d.Width(), d.Length)
	if len(data)%width != 0 {
		return errValueLength
	}
	if len(data) == 0 {
		return nil
	}
	streams := d.page.in.Scratch.get(len(data))
	defer streams.release()
	copy(streams.bytes, data)
	n := len(data) / width
	const tile = 1024 // values, so that what is written stays in cache
	for first := 0; first < n; first += tile {
		for k := range width {
			out := data[first*width+k:]
			for i, b := range streams.bytes[k*n:][first:min(first+tile, n)] {
				out[i*width] = b
			}
		}
	}
	return nil
}

// fixed decodes n values of a type that has a width. The result lasts until the next call.
func (d *valueDecoder) fixed(n int) ([]byte, error) {
	width := d.Width()
	if d.encoding == format.Plain && width > 1 {
		if n*width > d.page.size-d.at {
			return nil, errShortPage
		}
		d.at += n * width
		return d.page.data[d.at-n*width : d.at], nil
	}
	d.decoded = resize(d.decoded, n*width)
	switch {
	case d.encoding == format.RLE:
		return d.decoded, d.runs.levels(d.decoded, 1)
	case width == 1:
		if d.at+n > 8*d.page.size {
			return nil, errShortPage
		}
		bits := hybrid{width: 1, packed: d.page.data, at: uint(d.at)}
		bits.unpackLevels(d.decoded)
		d.at += n
		return d.decoded, nil
	case width == 4:
		return d.decoded, decodeWords(d, unsafecast.Slice[int32](d.decoded))
	default:
		return d.decoded, decodeWords(d, unsafecast.Slice[int64](d.decoded))
	}
}

func decodeWords[T int32 | int64](d *valueDecoder, dst []T) error {
	if d.encoding == format.DeltaBinaryPacked {
		return readDeltas(&d.deltas, dst)
	}
	d.ints = resize(d.ints, len(dst))
	if err := d.runs.read(d.ints); err != nil {
		return err
	}
	words, ints := unsafecast.Slice[T](d.dict.data)[:d.dict.count], d.ints[:len(dst)]
	for i, index := range ints {
		if uint(index) >= uint(len(words)) {
			return d.dict.missing(index)
		}
		dst[i] = words[index]
	}
	return nil
}

// spans locates the next len(dst) byte arrays, and returns the body that holds them.
func (d *valueDecoder) spans(dst []span) (_ *body, err error) {
	if d.encoding == format.Plain {
		d.at, err = plainSpans(dst, d.page, d.at, d.Length)
		return d.page, err
	}
	d.ints = resize(d.ints, len(dst))
	if indexed(d.encoding) {
		if err := d.runs.read(d.ints); err != nil {
			return nil, err
		}
		return &d.dict.body, d.dict.lookup(dst, d.ints, d.Length)
	}
	if err := readDeltas(&d.deltas, d.ints); err != nil {
		return nil, err
	}
	for i, length := range d.ints {
		if length < 0 || int(length) > d.page.size-d.at {
			return nil, errValueLength
		}
		dst[i] = span{start: int32(d.at), length: length}
		d.at += int(length)
	}
	if clear(d.ints); d.encoding == format.DeltaByteArray {
		err = readDeltas(&d.prefixes, d.ints)
	}
	for i, prefix := range d.ints {
		if dst[i].prefix = prefix; prefix < 0 || d.Length > 0 && dst[i].size() != int64(d.Length) {
			return nil, errValueLength
		}
	}
	return d.page, err
}

// plainSpans locates values from offset at on, and returns the offset after them. If fixed is 0, each value comes
// after its length.
func plainSpans(dst []span, b *body, at, fixed int) (int, error) {
	for i := range dst {
		length := fixed
		if fixed == 0 {
			if b.size-at < 4 {
				return 0, errShortPage
			}
			word, err := b.word(at)
			if err != nil {
				return 0, err
			}
			length, at = int(int32(word)), at+4
		}
		if length < 0 || length > b.size-at {
			return 0, errValueLength
		}
		dst[i] = span{start: int32(at), length: int32(length)}
		at += length
	}
	return at, nil
}

// word returns the four bytes at an offset, which are inside the body.
func (b *body) word(at int) (uint32, error) {
	if !b.lazy {
		return binary.LittleEndian.Uint32(b.data[at:]), nil
	}
	err := b.read(b.small[:], at)
	return binary.LittleEndian.Uint32(b.small[:]), err
}

// A dictionary holds the values that a chunk's pages refer to by index.
type dictionary struct {
	body
	page   page // its offset is 0 if the chunk has none
	loaded bool
	count  int
	large  bool

	located []span // the byte arrays as far as any index has needed, which spares a lazy body a scan
	at      int    // offset of the next
}

func (d *dictionary) missing(index int32) error {
	return fmt.Errorf("index %d is outside a dictionary of %d values", uint32(index), d.count)
}

func (d *dictionary) lookup(dst []span, indexes []int32, fixed int) (err error) {
	for i, index := range indexes {
		if uint(index) >= uint(d.count) {
			return d.missing(index)
		}
		for int(index) >= len(d.located) {
			if d.at, err = plainSpans(dst[i:i+1], &d.body, d.at, fixed); err != nil {
				return err
			}
			d.located = append(d.located, dst[i])
		}
		dst[i] = d.located[index]
	}
	return nil
}

func (d *dictionary) unload() {
	d.close()
	d.loaded = false
}

// prefixed reports whether each value builds on the one before it.
func (d *valueDecoder) prefixed() bool { return d.encoding == format.DeltaByteArray }
