package colfile

import (
	"encoding/binary"
	"io"
	"slices"
	"sort"

	"github.com/klauspost/compress/snappy"
)

// A storedPage reads a page's values from where they lie, without holding the page.
//
// Snappy finds next to nothing to compress in photos, and stores them as literals of 64 KiB, each behind a tag of
// three bytes. So a value can be copied from the file straight to its record: once, instead of into a buffer,
// through the decompressor and out again. The tags are followed only as far as reading has come, which keeps the
// file's access nearly sequential, and make a table of pieces. An uncompressed page is a single piece.
type storedPage struct {
	src       io.ReaderAt
	next, end int64 // the tags that are yet to be followed, as offsets in src
	size      int   // of the page's content

	pieces []piece // in order and without gaps, up to known
	known  int
	inline []byte // the content of short literals and copies
	tags   int

	peeked   []byte // of src
	peekedAt int64
}

// A piece is a stretch of a page's content, which ends where the next starts.
type piece struct {
	start  int
	offset int64 // in src, or in inline
	inline bool
}

const (
	// longLiteral is the length from which a literal is worth a read of its own.
	longLiteral = 2 << 10
	// maxTag is the length of the longest Snappy tag, and of the size that comes before the first.
	maxTag = 5
)

func (p *storedPage) reset(src io.ReaderAt, offset, stored int64, size int, compressed bool) error {
	*p = storedPage{
		src: src, next: offset, end: offset + stored, size: size,
		pieces: p.pieces[:0], inline: p.inline[:0], peeked: p.peeked[:0],
	}
	if !compressed {
		p.add(size, offset, false)
		return nil
	}
	head, err := p.peek(maxTag)
	if err != nil {
		return err
	}
	stated, n := binary.Uvarint(head)
	if n <= 0 || stated != uint64(size) {
		return errPageSize
	}
	p.next += int64(n)
	return nil
}

// reach follows tags until n bytes of content are known. It gives up, reporting false, when the page turns out to be
// compressed after all, so that a real decompressor would be quicker.
func (p *storedPage) reach(n int) (bool, error) {
	for p.known < n {
		if p.tags++; p.tags > 4096+p.known/1024 || len(p.inline) > 1<<20+p.known/8 {
			return false, nil
		}
		if err := p.follow(); err != nil {
			return false, err
		}
		if p.known == p.size && p.next != p.end {
			return false, snappy.ErrCorrupt
		}
	}
	return true, nil
}

// follow adds the piece for one tag.
func (p *storedPage) follow() error {
	head, err := p.peek(maxTag)
	if err != nil {
		return err
	}
	tagSize, length, back := parseTag(head)
	p.next += tagSize
	if p.next > p.end || length > int64(p.size-p.known) || back == 0 || back > int64(p.known) {
		return snappy.ErrCorrupt
	}
	n, at := int(length), len(p.inline)
	switch {
	case back > 0:
		p.inline = slices.Grow(p.inline, n)[:at+n]
		period := min(n, int(back))
		if err := p.read(p.inline[at:at+period], p.known-int(back)); err != nil {
			return err
		}
		for i := at + period; i < at+n; i++ {
			p.inline[i] = p.inline[i-period]
		}
		p.add(n, int64(at), true)
		return nil
	case length > p.end-p.next:
		return snappy.ErrCorrupt
	case n >= longLiteral:
		p.add(n, p.next, false)
	default:
		literal, err := p.peek(n)
		if err != nil {
			return err
		}
		p.inline = append(p.inline, literal...)
		p.add(n, int64(at), true)
	}
	p.next += length
	return nil
}

// parseTag returns a tag's own size, the length of what it stands for, and how far back that is copied from, or -1
// for a literal.
func parseTag(head []byte) (size, length, back int64) {
	var tag [maxTag]byte
	copy(tag[:], head)
	high, operand := int64(tag[0]>>2), int64(binary.LittleEndian.Uint32(tag[1:]))
	switch tag[0] & 3 {
	case 0:
		if extra := high - 59; extra > 0 {
			return 1 + extra, 1 + operand&(1<<(8*extra)-1), -1
		}
		return 1, 1 + high, -1
	case 1:
		return 2, 4 + high&7, high>>3<<8 | operand&0xff
	case 2:
		return 3, 1 + high, operand & 0xffff
	default:
		return 5, 1 + high, operand
	}
}

// peek returns the next n bytes of src, or all that are left.
func (p *storedPage) peek(n int) ([]byte, error) {
	left := p.end - p.next
	n = int(min(int64(n), left))
	at := p.next - p.peekedAt
	if at+int64(n) > int64(len(p.peeked)) {
		at, p.peekedAt, p.peeked = 0, p.next, resize(p.peeked, int(min(int64(n)+512, left)))
		if err := readAt(p.src, p.peeked, p.next); err != nil {
			return nil, err
		}
	}
	return p.peeked[at:][:n], nil
}

func (p *storedPage) add(n int, offset int64, inline bool) {
	if last := len(p.pieces) - 1; !inline || last < 0 || !p.pieces[last].inline {
		p.pieces = append(p.pieces, piece{start: p.known, offset: offset, inline: inline})
	}
	p.known += n
}

// read fills dst with known content.
func (p *storedPage) read(dst []byte, start int) error {
	i := sort.Search(len(p.pieces), func(i int) bool { return p.pieces[i].start > start }) - 1
	for ; len(dst) > 0; i++ {
		piece, n := p.pieces[i], len(dst)
		if i+1 < len(p.pieces) {
			n = min(n, p.pieces[i+1].start-start)
		}
		offset := piece.offset + int64(start-piece.start)
		if piece.inline {
			copy(dst[:n], p.inline[offset:])
		} else if err := readAt(p.src, dst[:n], offset); err != nil {
			return err
		}
		dst, start = dst[n:], start+n
	}
	return nil
}
