package tfrecord

import (
	"context"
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
	// Path is a file, a folder or a glob within the file system; the default is its root. TFRecord files often have no
	// extension, so every file found is taken for one, except for the notes and indexes that are kept beside them:
	// README, LICENSE, *.json, *.txt, *.idx and their like.
	Path string
}

// A Source is a listed set of TFRecord files. It implements [ingest.Source] and [ingest.Counter].
type Source struct {
	files stream.Files
}

// Open lists the files.
func Open(ctx context.Context, fsys fs.FS, opts Options) (*Source, error) {
	files, err := stream.FindFiles(ctx, fsys, opts.Path, listing.Kind{What: "TFRecord files", Accept: mayBeRecords})
	if err != nil {
		return nil, wrap(err)
	}
	return &Source{files}, nil
}

func mayBeRecords(base string) bool {
	base = strings.ToLower(base)
	switch path.Ext(base) {
	case ".json", ".jsonl", ".txt", ".md", ".csv", ".tsv", ".yaml", ".yml", ".pbtxt", ".idx", ".index", ".log", ".py",
		".sh", ".md5", ".sha256", ".ini", ".db":
		return false
	}
	return base != "readme" && base != "license" && base != "licence"
}

// Parts returns a part for each file, sorted by name. The format does not say how many records they hold.
func (s *Source) Parts() []ingest.Part { return s.files.Parts }

// Read implements [ingest.Source]. A payload that fails its checksum, or is over the size limit, is a bad record. A
// length that fails its checksum loses the rest of the file.
func (s *Source) Read(ctx context.Context, part int, from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[Example], error] {
	return stream.Read(s.opener(ctx, part), from, pool)
}

// Count implements [ingest.Counter]. Of a plain file with large records it reads little but the lengths.
func (s *Source) Count(ctx context.Context, part int) (int64, error) {
	n, err := stream.Count(s.opener(ctx, part))
	return n, wrap(err)
}

func (s *Source) opener(ctx context.Context, part int) stream.Opener[Example] {
	return func() (stream.Records[Example], error) {
		sums := newChecksums()
		in, err := s.files.Open(ctx, part, headerSize, sums.validHeader)
		if err != nil {
			return nil, err
		}
		return &reader{in, sums}, nil
	}
}
