package webdataset

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/ingest/internal/shards"
	"github.com/millrace/millrace/ingest/internal/stream"
)

// A Compression covers a whole shard.
type Compression string

// Gzip is the compression that every reader of the format knows. The zero value is none.
const Gzip Compression = "gzip"

// WriterOptions says how to write shards.
type WriterOptions struct {
	Compression Compression
	// ShardSize is about the size in bytes, before compression, that [Create] keeps each shard within, unless one
	// sample is larger. The default is 64 MiB.
	ShardSize int64
	// Prefix starts the names of Create's shards, as in "shard-00000.tar". The default is "shard".
	Prefix string
}

// A Field is one member of a sample.
type Field struct {
	Name string // the extension, in lower case and without a leading dot: "jpg", "cls", "seg.png"
	Data []byte
}

var format = shards.Format{Extension: ".tar", Codecs: []stream.Codec{stream.Gzip}}

// A Writer writes samples. The same samples give the same bytes. It is not safe for concurrent use. A sample that is
// refused for its names leaves the Writer usable; after any other error every call fails.
type Writer struct {
	out     *shards.Series
	tar     *tar.Writer
	lastKey string
}

// NewWriter returns a Writer of one shard, to w, which it does not close.
func NewWriter(w io.Writer, opts WriterOptions) (*Writer, error) {
	return newWriter(format.ToStream(w, stream.Codec(opts.Compression)))
}

// Create returns a Writer of numbered shards in dir, which it creates if need be. They appear there on Close, and not
// before. A folder that already has files with the prefix is refused.
func Create(dir string, opts WriterOptions) (*Writer, error) {
	return newWriter(format.ToFolder(dir, opts.Prefix, stream.Codec(opts.Compression), opts.ShardSize))
}

func newWriter(out *shards.Series, err error) (*Writer, error) {
	if err != nil {
		return nil, wrap(err)
	}
	return &Writer{out: out, tar: tar.NewWriter(out)}, nil
}

// Write adds a sample. Its key is a relative path with no dot in its last element, and differs from the key before it:
// otherwise readers would split the name elsewhere, or join two samples.
func (w *Writer) Write(key string, fields ...Field) error {
	if err := w.check(key, fields); err != nil {
		return fmt.Errorf("webdataset: sample %q: %w", key, err)
	}
	var size int64
	for _, field := range fields {
		size += 2*blockSize + int64(len(field.Data))
	}
	if w.out.Full(size) {
		w.out.Fail(w.tar.Close())
		w.out.Next()
		w.tar = tar.NewWriter(w.out)
	}
	w.lastKey = key
	for _, field := range fields {
		w.out.Fail(w.tar.WriteHeader(&tar.Header{
			Name: key + "." + field.Name, Size: int64(len(field.Data)), Mode: 0o644, ModTime: time.Unix(0, 0),
		}))
		_, err := w.tar.Write(field.Data)
		w.out.Fail(err)
	}
	return wrap(w.out.Err())
}

func (w *Writer) check(key string, fields []Field) error {
	if len(fields) == 0 || len(fields) > maxFields {
		return fmt.Errorf("%d fields, not from 1 to %d", len(fields), maxFields)
	}
	for i, field := range fields {
		name := key + "." + field.Name
		readKey, _, ok := splitName([]byte(name))
		switch {
		case field.Name == "" || field.Name != strings.ToLower(field.Name) || strings.ContainsAny(field.Name, "/\x00"):
			return fmt.Errorf("field %q must be an extension in lower case", field.Name)
		case !ok || string(readKey) != key || !fs.ValidPath(name) || strings.Contains(key, "\x00"):
			return errors.New("a key must be a relative path, not in __metadata__, with no dot in its last element")
		case key == w.lastKey:
			return errors.New("the sample before it has the same key")
		case slices.ContainsFunc(fields[:i], func(f Field) bool { return f.Name == field.Name }):
			return fmt.Errorf("field %q is given twice", field.Name)
		}
	}
	return nil
}

// Close completes the shards. After an error it discards them, and returns that error.
func (w *Writer) Close() error {
	w.out.Fail(w.tar.Close())
	return wrap(w.out.Close())
}

// Discard gives up, and removes what [Create] has written. After Close it does nothing, so it can be deferred.
func (w *Writer) Discard() { w.out.Discard() }

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("webdataset: %w", err)
}
