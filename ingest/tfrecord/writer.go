package tfrecord

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/millrace/millrace/ingest/internal/shards"
	"github.com/millrace/millrace/ingest/internal/stream"
)

// A Compression covers a whole file.
type Compression string

// The compressions, which TensorFlow calls GZIP and ZLIB. The zero value is none.
const (
	Gzip Compression = "gzip"
	Zlib Compression = "zlib"
)

// WriterOptions says how to write files.
type WriterOptions struct {
	Compression Compression
	// ShardSize is the size in bytes, before compression, that [Create] keeps each file within, unless one record is
	// larger. The default is 64 MiB.
	ShardSize int64
	// Prefix starts the names of Create's files, as in "shard-00000.tfrecord". The default is "shard".
	Prefix string
}

var format = shards.Format{Extension: ".tfrecord", Codecs: []stream.Codec{stream.Gzip, stream.Zlib}}

// A Writer writes records. It is not safe for concurrent use. After an error every call fails.
type Writer struct {
	out   *shards.Series
	sums  checksums
	frame [headerSize + footerSize]byte
}

// NewWriter returns a Writer of one file, to w, which it does not close.
func NewWriter(w io.Writer, opts WriterOptions) (*Writer, error) {
	return newWriter(format.ToStream(w, stream.Codec(opts.Compression)))
}

// Create returns a Writer of numbered files in dir, which it creates if need be. They appear there on Close, and not
// before. A folder that already has files with the prefix is refused.
func Create(dir string, opts WriterOptions) (*Writer, error) {
	return newWriter(format.ToFolder(dir, opts.Prefix, stream.Codec(opts.Compression), opts.ShardSize))
}

func newWriter(out *shards.Series, err error) (*Writer, error) {
	if err != nil {
		return nil, wrap(err)
	}
	return &Writer{out: out, sums: newChecksums()}, nil
}

// Write adds a record, usually a [Builder.Example].
func (w *Writer) Write(payload []byte) error {
	if w.out.Full(int64(len(payload) + len(w.frame))) {
		w.out.Next()
	}
	binary.LittleEndian.PutUint64(w.frame[:], uint64(len(payload)))
	binary.LittleEndian.PutUint32(w.frame[8:], w.sums.of(w.frame[:8]))
	binary.LittleEndian.PutUint32(w.frame[headerSize:], w.sums.of(payload))
	return wrap(w.out.WriteAll(w.frame[:headerSize], payload, w.frame[headerSize:]))
}

// Close completes the files. After an error it discards them, and returns that error.
func (w *Writer) Close() error { return wrap(w.out.Close()) }

// Discard gives up, and removes what [Create] has written. After Close it does nothing, so it can be deferred.
func (w *Writer) Discard() { w.out.Discard() }

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("tfrecord: %w", err)
}
