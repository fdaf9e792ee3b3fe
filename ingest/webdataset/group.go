package webdataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/stream"
)

// maxFields bounds the members of a sample, each of which is compared with those before it.
const maxFields = 1 << 12

// A grouper gathers a shard's members into samples. Between calls it stands at the first member of the next sample.
type grouper struct {
	tar        tarReader
	key, field []byte // of the current member
	err        error  // what came in place of a current member; io.EOF at the end

	sampleKey []byte
	// spare is the room to leave after a member that needs a new buffer, for the smaller ones that will follow it,
	// judging by the samples so far. It decides only how often a sample is copied.
	spare int64
}

func newGrouper(r *stream.Reader) *grouper {
	g := &grouper{tar: tarReader{Reader: r}}
	g.advance()
	return g
}

// advance moves to the next member that belongs to a sample.
func (g *grouper) advance() {
	for {
		if g.err = g.tar.next(); g.err != nil {
			return
		}
		var ok bool
		g.key, g.field, ok = splitName(g.tar.name)
		if kind := g.tar.kind; ok && (kind == typeRegular || kind == typeHardLink || kind == typeSparse) {
			g.field = lower(g.field)
			return
		}
		if g.err = g.tar.Skip(g.tar.size); g.err != nil {
			return
		}
	}
}

// splitName splits a path at the first dot of its last element. Hidden files, names without a dot, and metadata
// (__name__) belong to no sample.
func splitName(name []byte) (key, field []byte, ok bool) {
	base := bytes.LastIndexByte(name, '/') + 1
	dot := bytes.IndexByte(name[base:], '.')
	top, _, _ := bytes.Cut(name, []byte("/"))
	if dot <= 0 || (len(top) >= 4 && bytes.HasPrefix(top, []byte("__")) && bytes.HasSuffix(top, []byte("__"))) {
		return nil, nil, false
	}
	return name[:base+dot], name[base+dot+1:], true
}

// lower puts a name in lower case, in place if it is ASCII.
func lower(name []byte) []byte {
	for i, b := range name {
		switch {
		case b >= utf8.RuneSelf:
			return bytes.ToLower(name)
		case 'A' <= b && b <= 'Z':
			name[i] += 'a' - 'A'
		}
	}
	return name
}

// each calls read for each member of the next sample. Damage that comes where another member might have been loses
// the sample, which may be incomplete.
func (g *grouper) each(read func() error) error {
	if g.err != nil {
		return g.err
	}
	g.sampleKey = append(g.sampleKey[:0], g.key...)
	for g.err == nil && bytes.Equal(g.key, g.sampleKey) {
		if err := read(); err != nil {
			return err
		}
		g.advance()
	}
	if errors.Is(g.err, io.EOF) {
		return nil
	}
	return g.err
}

// Skip implements [stream.Records].
func (g *grouper) Skip() error { return g.each(g.skipMember) }

func (g *grouper) skipMember() error { return g.tar.Skip(g.tar.size) }

// Next implements [stream.Records].
func (g *grouper) Next(arena *stream.Arena) (ingest.Record[Sample], error) {
	var bad error
	var fields int
	var largest, afterLargest int64
	err := g.each(func() error {
		if fields++; bad == nil {
			bad = g.check(Sample{arena.Record()}, fields)
		}
		if bad != nil {
			return g.skipMember()
		}
		if afterLargest += entryHeader + int64(len(g.field)) + g.tar.size; g.tar.size > largest {
			largest, afterLargest = g.tar.size, 0
		}
		if bad = g.readMember(arena, fields == 1); stream.Fatal(bad) {
			return bad
		}
		return nil
	})
	if err = cmp.Or(err, bad); err != nil {
		return ingest.Record[Sample]{}, err
	}
	g.spare = max(afterLargest+afterLargest/4, g.spare/2)
	return ingest.Record[Sample]{Value: Sample{arena.Record()}, Size: int64(len(arena.Record()))}, nil
}

// check returns a bad record's error if the current member cannot join sample.
func (g *grouper) check(sample Sample, fields int) error {
	var problem string
	switch _, twice := lookup(sample, g.field); {
	case twice:
		problem = "is in its sample twice"
	case fields > maxFields:
		problem = fmt.Sprintf("takes its sample past %d members", maxFields)
	case g.tar.kind == typeHardLink:
		problem = "is a hard link, with no data of its own: make the shard with tar --hard-dereference"
	case g.tar.kind == typeSparse:
		problem = "is a sparse file: make the shard without tar --sparse"
	default:
		return nil
	}
	return &ingest.RecordError{Err: fmt.Errorf("member %q %s", g.tar.name, problem)}
}

func (g *grouper) readMember(arena *stream.Arena, first bool) error {
	names := entryHeader + len(g.field)
	if first {
		names += entryHeader + len(g.key)
	}
	// A sample of many members grows by a share of itself, so that it is copied a bounded number of times.
	spare := max(g.spare, int64(len(arena.Record())/2))
	entries, err := arena.Append(g.tar.Reader, names, g.tar.size, spare)
	if err != nil {
		return err
	}
	if first {
		putEntry(entries, g.key, 0)
		entries = entries[entryHeader+len(g.key):]
	}
	putEntry(entries, g.field, g.tar.size)
	return nil
}

// Close implements [stream.Records].
func (g *grouper) Close() error { return g.tar.Close() }
