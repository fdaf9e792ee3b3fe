package recordfile

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"strings"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/listing"
	"github.com/millrace/millrace/ingest/internal/stream"
)

// Options says which files to read.
type Options struct {
	// Path is a file, a folder or a glob within the file system; the default is its root. Every file found is read,
	// but for those whose names start with a dot or an underscore.
	Path string
}

// A Source is a listed set of files. It implements [ingest.Source].
type Source struct {
	files stream.Files
	split bufio.SplitFunc
}

// Open lists the files. split is called concurrently, for several files, so it must keep no state. Unlike a
// [bufio.Scanner], the source never gives it empty data, and never says atEOF after a read has failed.
func Open(ctx context.Context, fsys fs.FS, split bufio.SplitFunc, opts Options) (*Source, error) {
	if split == nil {
		return nil, errors.New("recordfile: the split function is nil")
	}
	files, err := stream.FindFiles(ctx, fsys, opts.Path, listing.Kind{What: "files"})
	if err != nil {
		return nil, fmt.Errorf("recordfile: %w", err)
	}
	return &Source{files, split}, nil
}

// Parts returns a part for each file, sorted by name. How many records they hold is unknown.
func (s *Source) Parts() []ingest.Part { return s.files.Parts }

// Read implements [ingest.Source]. An error from the split function loses the rest of the file. So do bytes at its end
// that make no record, with [io.ErrUnexpectedEOF], and a record that outgrows the size limit before its end is found.
func (s *Source) Read(ctx context.Context, part int, from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[[]byte], error] {
	return stream.Read(func() (stream.Records[[]byte], error) {
		file := s.files.Files[part]
		in, err := stream.Open(ctx, s.files.FS, file)
		if err != nil {
			return nil, err
		}
		if err := in.Foreign(); err != nil {
			return nil, errors.Join(err, in.Close())
		}
		if in, err = in.Decompress(codecOf(file.Name)); err != nil {
			return nil, err
		}
		return &reader{in: in, split: s.split, pool: pool}, nil
	}, from, pool)
}

func codecOf(name string) stream.Codec {
	switch strings.ToLower(path.Ext(name)) {
	case ".gz":
		return stream.Gzip
	case ".zst":
		return stream.Zstd
	default:
		return stream.Plain
	}
}
