// Package shards is the output side of the formats' writers: a series of files, perhaps compressed, that appear in
// their folder only when the last is complete.
package shards

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/millrace/millrace/ingest/internal/stream"
)

// DefaultSize is the size of a shard: small enough for a dataset of a few gigabytes to shuffle well and to divide
// among ranks, and large enough for the cost of opening it not to count.
const DefaultSize = 64 << 20

// A Set is files being written, one at a time. Its first error sticks, and makes Close discard everything.
type Set struct {
	dir, staging string    // both empty when writing to stream
	stream       io.Writer // the caller's
	names        []string

	file       *os.File
	buffer     *bufio.Writer
	compressor io.WriteCloser
	out        io.Writer // nil between files
	size       int64     // of the current file, before compression
	err        error
}

// ToFolder returns a Set of files in dir, which it creates if need be. It refuses a folder that already has a name
// with one of the given prefixes, since old shards would be read along with the new.
func ToFolder(dir string, prefixes ...string) (*Set, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, prefix := range prefixes {
		if strings.ContainsAny(prefix, `/\`) || strings.IndexAny(prefix, "._") == 0 {
			return nil, fmt.Errorf("prefix %q has a slash, or starts with a dot or an underscore, which hides a file", prefix)
		}
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), prefix) {
				return nil, &fs.PathError{Op: "create", Path: filepath.Join(dir, entry.Name()), Err: fs.ErrExist}
			}
		}
	}
	staging, err := os.MkdirTemp(dir, ".incomplete-")
	if err != nil {
		return nil, err
	}
	return &Set{dir: dir, staging: staging}, nil
}

// Len returns how many files have been started.
func (s *Set) Len() int { return len(s.names) }

// Err returns the error that has stuck.
func (s *Set) Err() error { return s.err }

// Fail makes err stick, unless it is nil or another has.
func (s *Set) Fail(err error) { s.err = cmp.Or(s.err, err) }

// Start ends the current file, if there is one, and starts the next.
func (s *Set) Start(name string, codec stream.Codec) { s.StartSized(name, codec, -1) }

// StartSized is [Set.Start] for a file whose size before compression is known. Zstd states it in the file's header,
// without which Python's one-shot decoders fail.
func (s *Set) StartSized(name string, codec stream.Codec, size int64) {
	if s.finish(); s.err != nil {
		return
	}
	target := s.stream
	if s.staging != "" {
		if s.file, s.err = os.Create(filepath.Join(s.staging, name)); s.err != nil {
			return
		}
		target = s.file
	}
	s.names, s.size = append(s.names, name), 0
	s.buffer = bufio.NewWriterSize(target, 64<<10)
	switch codec {
	case stream.Plain:
		s.out = s.buffer
		return
	case stream.Gzip:
		s.compressor = gzip.NewWriter(s.buffer)
	case stream.Zlib:
		s.compressor = zlib.NewWriter(s.buffer)
	case stream.Zstd:
		var encoder *zstd.Encoder
		if encoder, s.err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)); s.err == nil {
			encoder.ResetContentSize(s.buffer, size)
			s.compressor = encoder
		}
	default:
		s.err = fmt.Errorf("unknown compression %q", codec)
	}
	s.out = s.compressor
}

// Write adds to the current file.
func (s *Set) Write(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.out.Write(p)
		s.size += int64(n)
	}
	return n, s.err
}

// WriteAll adds each piece in turn.
func (s *Set) WriteAll(pieces ...[]byte) error {
	for _, piece := range pieces {
		if _, err := s.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// Finish ends the current file of a folder, and returns its size as stored.
func (s *Set) Finish() int64 {
	if s.finish(); s.err != nil {
		return 0
	}
	info, err := os.Stat(filepath.Join(s.staging, s.names[len(s.names)-1]))
	if s.err = err; err != nil {
		return 0
	}
	return info.Size()
}

func (s *Set) finish() {
	if s.err == nil && s.compressor != nil {
		s.err = s.compressor.Close()
	}
	if s.err == nil && s.buffer != nil {
		s.err = s.buffer.Flush()
	}
	if s.file != nil {
		if s.err == nil {
			s.err = s.file.Sync()
		}
		s.Fail(s.file.Close())
	}
	s.file, s.buffer, s.compressor, s.out = nil, nil, nil, nil
}

// Close ends the last file and moves all into the folder, in the order in which they were written.
func (s *Set) Close() error {
	if s.finish(); s.staging != "" {
		for _, name := range s.names {
			if s.err == nil {
				s.err = os.Rename(filepath.Join(s.staging, name), filepath.Join(s.dir, name))
			}
		}
	}
	defer s.Discard()
	return s.err
}

// Discard removes what has not been moved into the folder. After Close it does nothing.
func (s *Set) Discard() {
	s.Fail(fs.ErrClosed)
	s.finish()
	_ = os.RemoveAll(s.staging) // what cannot be removed is hidden from readers
}
