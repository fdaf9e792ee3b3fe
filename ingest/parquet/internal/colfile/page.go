package colfile

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/parquet-go/parquet-go/format"
)

const (
	// A page header is a few dozen bytes, unless it has statistics that quote whole values.
	headerGuess = 256
	maxHeader   = 16 << 20

	// largeValue is the mean size from which the values of a page are read one by one.
	largeValue = 8 << 10
)

// ErrChecksum reports a page whose bytes do not have the CRC that was written with them.
var ErrChecksum = errors.New("the page's checksum is wrong")

// An Input is an open file, and how to read it. Columns may share one, also across goroutines.
type Input struct {
	File io.ReaderAt
	// Local says that a small read costs microseconds. Large values are then read singly, not with their page.
	Local bool
	// Check vets the size of everything that is about to be allocated on the file's word.
	Check   func(bytes int64) error
	Scratch *Scratch
}

// A window is the part of a chunk that was read last.
type window struct {
	*Input
	ahead int64 // how much to read at once, as long as that stays before
	stop  int64

	buf    *buffer
	offset int64
}

// at returns n bytes of the file. They are in w.buf, and last until the next call unless that is shared.
func (w *window) at(offset int64, n int) ([]byte, error) {
	var have []byte
	if skip := offset - w.offset; w.buf != nil && skip >= 0 && skip <= int64(len(w.buf.bytes)) {
		if have = w.buf.bytes[skip:]; len(have) >= n {
			return have[:n], nil
		}
	}
	if err := w.Check(int64(n)); err != nil {
		return nil, err
	}
	if len(have) == 0 {
		w.close() // so that it can be used again at once
	}
	// The next header comes along, so that a large page costs one request.
	want := min(max(int64(n)+headerGuess, w.ahead), w.stop-offset)
	buf := w.Scratch.get(max(n, int(want)))
	kept := copy(buf.bytes, have)
	w.close()
	if err := readAt(w.File, buf.bytes[kept:], offset+int64(kept)); err != nil {
		buf.release()
		return nil, err
	}
	w.buf, w.offset = buf, offset
	return buf.bytes[:n], nil
}

// trim lets go of a large buffer when little of it lies after offset.
func (w *window) trim(offset int64) {
	rest := w.buf.bytes[offset-w.offset:]
	if len(w.buf.bytes) < 256<<10 || len(rest) > len(w.buf.bytes)/16 {
		return
	}
	buf := w.Scratch.get(len(rest))
	copy(buf.bytes, rest)
	w.close()
	w.buf, w.offset = buf, offset
}

func (w *window) close() {
	w.buf.release()
	w.buf = nil
}

// A page is a page's header and place.
type page struct {
	format.PageHeader
	offset int64 // of what follows the header
}

func (p *page) end() int64 { return p.offset + int64(p.CompressedPageSize) }

// header reads the header of the page at offset, in a file whose pages stop at end.
func (w *window) header(offset, end int64) (p page, err error) {
	for n := int64(headerGuess); ; n *= 4 {
		// Reading past the chunk would cost a request, and is needed only if its size was understated.
		size := min(n, end-offset)
		if n == headerGuess && offset < w.stop {
			size = min(size, w.stop-offset)
		}
		data, err := w.at(offset, int(size))
		if err != nil {
			return p, err
		}
		used, err := unmarshal(data, &p.PageHeader)
		if errors.Is(err, io.ErrUnexpectedEOF) && offset+size < end && n < maxHeader {
			continue
		}
		if err != nil {
			return p, fmt.Errorf("damaged page header: %w", err)
		}
		p.offset = offset + int64(used)
		break
	}
	if p.CompressedPageSize < 0 || p.UncompressedPageSize < 0 || p.end() > end {
		return p, fmt.Errorf("damaged page header: it claims %d bytes stored as %d", p.UncompressedPageSize, p.CompressedPageSize)
	}
	return p, nil
}

// A body is the decompressed content of a page: in memory, or left where it is stored.
type body struct {
	size int
	data []byte  // the content, unless lazy
	buf  *buffer // holds data, or what stored reads

	lazy       bool
	compressed bool // so that fragments does the reading, and not stored
	stored     storedPage
	fragments  fragmentedPage
	origin     extent
	in         *Input
	small      [4]byte // for word
}

// An extent is compressed bytes in a file or in memory.
type extent struct {
	src            io.ReaderAt
	offset, stored int64
	codec          format.CompressionCodec
}

// open loads p into b. The first len(plain) bytes of the page, which are never compressed, go to plain. If lazy, a page
// that can be read in parts stays where it is.
func (b *body) open(w *window, p *page, plain []byte, codec format.CompressionCodec, lazy bool) error {
	b.close()
	skip := int64(len(plain))
	stored := int64(p.CompressedPageSize) - skip
	b.size, b.in = int(p.UncompressedPageSize)-len(plain), w.Input
	if codec == format.Uncompressed || b.size == 0 {
		codec, b.size = format.Uncompressed, int(min(stored, int64(b.size)))
	}
	b.lazy = lazy && (codec == format.Uncompressed || codec == format.Snappy)
	b.origin = extent{src: w.File, offset: p.offset + skip, stored: stored, codec: codec}

	if b.lazy && w.Local {
		if err := errors.Join(verifyInPlace(w, p), readAt(w.File, plain, p.offset)); err != nil {
			return err
		}
		return b.leave()
	}
	raw, err := w.at(p.offset, int(p.CompressedPageSize))
	if err != nil {
		return err
	}
	defer w.trim(p.end())
	if p.CRC != 0 && crc32.ChecksumIEEE(raw) != uint32(p.CRC) {
		return ErrChecksum
	}
	raw = raw[copy(plain, raw):]
	switch {
	case codec == format.Uncompressed:
		b.lazy, b.buf, b.data = false, w.buf.share(), raw[:b.size]
		return nil
	case b.lazy:
		b.buf, b.origin.src, b.origin.offset = w.buf.share(), bytes.NewReader(raw), 0
		return b.leave()
	}
	return b.inflate(raw)
}

func verifyInPlace(w *window, p *page) error {
	if p.CRC == 0 {
		return nil
	}
	buf, sum := w.Scratch.get(128<<10), crc32.NewIEEE()
	defer buf.release()
	if _, err := io.CopyBuffer(sum, io.NewSectionReader(w.File, p.offset, int64(p.CompressedPageSize)), buf.bytes); err != nil {
		return err
	}
	if sum.Sum32() != uint32(p.CRC) {
		return ErrChecksum
	}
	return nil
}

func (b *body) leave() error {
	o := b.origin
	b.fragments.reset(o, b.size)
	b.compressed = o.stored < int64(b.size-b.size/16)
	return b.stored.reset(o.src, o.offset, o.stored, b.size, o.codec != format.Uncompressed)
}

func (b *body) inflate(raw []byte) error {
	if err := b.in.Check(int64(b.size)); err != nil {
		return err
	}
	b.close()
	b.buf = b.in.Scratch.get(b.size)
	b.data = b.buf.bytes
	return b.in.Scratch.decompress(b.origin.codec, b.data, raw)
}

// load brings a lazy body into memory.
func (b *body) load() error {
	if err := b.in.Check(b.origin.stored); err != nil {
		return err
	}
	raw := b.in.Scratch.get(int(b.origin.stored))
	defer raw.release()
	if err := readAt(b.origin.src, raw.bytes, b.origin.offset); err != nil {
		return err
	}
	if b.origin.codec != format.Uncompressed {
		return b.inflate(raw.bytes)
	}
	b.close()
	b.buf, b.data = raw.share(), raw.bytes[:b.size]
	return nil
}

// read fills dst with the content from start on, all of which is inside the body.
func (b *body) read(dst []byte, start int) error {
	if b.lazy && !b.compressed {
		switch ok, err := b.stored.reach(start + len(dst)); {
		case err != nil:
			return err
		case ok:
			return b.stored.read(dst, start)
		}
		b.compressed = true
	}
	if b.lazy {
		if ok, err := b.fragments.read(dst, start); ok || err != nil {
			return err
		}
		if err := b.load(); err != nil {
			return err
		}
	}
	copy(dst, b.data[start:])
	return nil
}

func (b *body) close() {
	b.buf.release()
	b.buf, b.data, b.lazy, b.origin.src, b.stored.src, b.fragments.src = nil, nil, false, nil, nil, nil
}
