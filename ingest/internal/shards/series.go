package shards

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/millrace/millrace/ingest/internal/stream"
)

// A Format is one whose shards are written from front to back, and need no index.
type Format struct {
	Extension string
	Codecs    []stream.Codec // besides none
}

// A Series is a [Set] of numbered files, the first of which has been started.
type Series struct {
	*Set
	prefix, extension string
	codec             stream.Codec
	limit             int64
}

// ToStream returns a Series of one file, which is written to w.
func (f Format) ToStream(w io.Writer, codec stream.Codec) (*Series, error) {
	return f.start(&Series{codec: codec}, func() (*Set, error) { return &Set{stream: w}, nil })
}

// ToFolder returns a Series in dir, as the function [ToFolder] does. The default prefix is "shard", and the default
// limit on a file's size before compression is [DefaultSize].
func (f Format) ToFolder(dir, prefix string, codec stream.Codec, limit int64) (*Series, error) {
	if limit < 0 {
		return nil, fmt.Errorf("a shard size of %d bytes is negative", limit)
	}
	s := &Series{prefix: cmp.Or(prefix, "shard") + "-", codec: codec, limit: cmp.Or(limit, DefaultSize)}
	return f.start(s, func() (*Set, error) { return ToFolder(dir, s.prefix) })
}

func (f Format) start(s *Series, open func() (*Set, error)) (_ *Series, err error) {
	if s.codec != stream.Plain && !slices.Contains(f.Codecs, s.codec) {
		return nil, fmt.Errorf("compression %q is not among %q", s.codec, f.Codecs)
	}
	if s.Set, err = open(); err != nil {
		return nil, err
	}
	s.extension = f.Extension + map[stream.Codec]string{stream.Gzip: ".gz", stream.Zlib: ".zz"}[s.codec]
	s.Next()
	return s, nil
}

// Full reports whether n more bytes would take a file that has some past the limit. A stream is never full.
func (s *Series) Full(n int64) bool { return s.limit > 0 && s.size > 0 && s.size+n > s.limit }

// Next ends the current file and starts the next.
func (s *Series) Next() { s.Start(fmt.Sprintf("%s%05d%s", s.prefix, s.Len(), s.extension), s.codec) }
