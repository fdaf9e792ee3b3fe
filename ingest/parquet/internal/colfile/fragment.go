package colfile

import "encoding/binary"

const (
	// fragmentSize is how much content Google's Snappy compresses at a time, with no reference to what came before.
	fragmentSize = 64 << 10
	// maxFragment is the most that it makes of that.
	maxFragment = 32 + fragmentSize + fragmentSize/6

	// A workspace has a fragment's content and then, from rawStart to rawEnd, stored bytes. Each has room after it
	// for the most that a short tag stands for.
	maxShort = 64
	rawStart = fragmentSize + maxShort
	rawEnd   = 256 << 10
	// inside changes no index below rawEnd, and spares the compiler a check.
	inside = rawEnd - 1
)

type workspace [rawEnd + maxShort]byte

// A fragmentedPage decompresses a Snappy page a fragment at a time, so that the bytes are in cache when they are
// used, and the page is never held. The format does not promise fragments, so it gives up on anything else, and
// leaves it to the whole page to show whether that is damage.
type fragmentedPage struct {
	extent
	size   int     // of the page's content
	starts []int64 // of the fragments that have been decompressed, and of the next, as offsets in src
	credit int     // fragments that it may yet decompress: a dictionary's values may be asked for again and again

	work       *workspace
	held       int   // the fragment in work, or -1
	from, upTo int64 // the part of src in work
}

func (p *fragmentedPage) reset(origin extent, size int) {
	*p = fragmentedPage{extent: origin, size: size, starts: p.starts[:0], credit: 2 + 2*size/fragmentSize, work: p.work, held: -1}
}

// read fills dst with the content from start on, or reports false.
func (p *fragmentedPage) read(dst []byte, start int) (bool, error) {
	if len(p.starts) == 0 {
		if ok, err := p.begin(); !ok {
			return false, err
		}
	}
	for len(dst) > 0 {
		for want := start / fragmentSize; p.held != want; {
			if ok, err := p.decompress(min(want, len(p.starts)-1)); !ok {
				return false, err
			}
		}
		n := copy(dst, p.work[start%fragmentSize:fragmentSize])
		dst, start = dst[n:], start+n
	}
	return true, nil
}

// begin reads the size that comes before the first fragment.
func (p *fragmentedPage) begin() (bool, error) {
	if p.work == nil {
		p.work = new(workspace)
	}
	at, end, err := p.fetch(p.offset)
	if err != nil {
		return false, err
	}
	stated, n := binary.Uvarint(p.work[at:end])
	p.starts = append(p.starts, p.offset+int64(n))
	return n > 0 && stated == uint64(p.size), nil
}

// decompress brings fragment i, whose start is known, into the workspace.
func (p *fragmentedPage) decompress(i int) (bool, error) {
	at, end, err := p.fetch(p.starts[i])
	if p.credit--; err != nil || p.credit < 0 {
		return false, err
	}
	left := p.size - i*fragmentSize
	stop, ok := p.work.expand(at, end, min(left, fragmentSize))
	next := p.starts[i] + int64(stop-at)
	if p.held = i; i == len(p.starts)-1 {
		p.starts = append(p.starts, next)
	}
	return ok && (left > fragmentSize || next == p.offset+p.stored), nil
}

// fetch returns where the workspace has as much of src, from offset on, as a fragment can take.
func (p *fragmentedPage) fetch(offset int64) (at, end int, err error) {
	left, raw := p.offset+p.stored-offset, p.work[rawStart:rawEnd]
	if offset < p.from || offset+min(left, maxFragment) > p.upTo {
		kept := 0
		if offset >= p.from && offset < p.upTo {
			kept = copy(raw, raw[offset-p.from:p.upTo-p.from])
		}
		p.from, p.upTo = offset, offset+min(left, int64(len(raw)))
		err = readAt(p.src, raw[kept:p.upTo-offset], offset+int64(kept))
	}
	return rawStart + int(offset-p.from), rawStart + int(p.upTo-p.from), err
}

// A shortTag is what the first byte of a tag says. A long literal, whose length follows, has the zero value.
type shortTag struct {
	size, length uint8  // the size includes a literal's bytes
	literal      int8   // -1 or 0
	high         uint16 // what a copy adds to its operand; a literal overlaps nothing
	mask         uint32 // for the operand
}

var shortTags = func() (tags [256]shortTag) {
	for first := range tags {
		switch size, length, back := parseTag([]byte{byte(first)}); {
		case back >= 0:
			tags[first] = shortTag{size: uint8(size), length: uint8(length), high: uint16(back), mask: 1<<(8*(size-1)) - 1}
		case size == 1:
			tags[first] = shortTag{size: uint8(size + length), length: uint8(length), literal: -1, high: maxShort}
		}
	}
	return tags
}()

// expand turns the tags from at on, and before end, into exactly n bytes of content, and returns where they stop.
// The library's decoder cannot say that, and finding it out for it takes half as long again.
//
// In pixels, literals and copies take turns at random. With both sources in one array they differ only in an index,
// which needs no branch.
func (w *workspace) expand(at, end, n int) (stop int, ok bool) {
	done := 0
	for done < n && at < end {
		tag := &shortTags[w[at&inside]]
		length := int(tag.length)
		back := int(binary.LittleEndian.Uint32(w[at&inside+1:])&tag.mask) + int(tag.high)
		from := (done-back)&^int(tag.literal) | (at+1)&int(tag.literal)
		switch {
		case length == 0:
			size, literal, _ := parseTag(w[at:end])
			if at += int(size); literal > int64(min(end-at, n-done)) {
				return 0, false
			}
			length = copy(w[done:], w[at:at+int(literal)])
			at += length
		case from < 0 || back == 0:
			return 0, false
		case back < length:
			for i := range length {
				w[done+i] = w[from+i]
			}
		case length > 16:
			copy(w[done:done+length], w[from:])
		default:
			*(*[16]byte)(w[done&inside:]) = [16]byte(w[from&inside:])
		}
		at, done = at+int(tag.size), done+length
	}
	return at, done == n && at <= end
}
