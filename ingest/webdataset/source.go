package webdataset

import (
	"context"
	"io/fs"
	"iter"
	"regexp"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/listing"
	"github.com/millrace/millrace/ingest/internal/stream"
)

// shardName matches xz and bzip2 too, which are not read: an error is better than a dataset that silently shrinks.
var shardName = regexp.MustCompile(`(?i)\.(tar(\.(gz|zstd?|xz|bz2))?|tgz)$`)

// Options says which shards to read.
type Options struct {
	// Path is a file, a folder or a glob within the file system; the default is its root. A glob may have ranges, as
	// in "train-{000..127}.tar", every name of which must exist.
	Path string
}

// A Source is a listed set of shards. It implements [ingest.Source] and [ingest.Counter].
type Source struct {
	files stream.Files
}

// Open lists the shards.
func Open(ctx context.Context, fsys fs.FS, opts Options) (*Source, error) {
	files, err := stream.FindFiles(ctx, fsys, opts.Path, listing.Kind{
		What:   "shards (.tar .tar.gz .tgz .tar.zst)",
		Accept: shardName.MatchString,
	})
	if err != nil {
		return nil, wrap(err)
	}
	return &Source{files}, nil
}

// Parts returns a part for each shard, sorted by name. The format does not say how many samples they hold.
func (s *Source) Parts() []ingest.Part { return s.files.Parts }

// Read implements [ingest.Source]. A sample that has a field twice, or is over the size limit, is a bad record. A
// shard that is cut short or zero-filled, even between two members, loses its rest from the sample before the damage,
// which may be incomplete.
func (s *Source) Read(ctx context.Context, part int, from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[Sample], error] {
	return stream.Read(s.opener(ctx, part), from, pool)
}

// Count implements [ingest.Counter]. Of a plain shard with large members it reads little but the headers.
func (s *Source) Count(ctx context.Context, part int) (int64, error) {
	n, err := stream.Count(s.opener(ctx, part))
	return n, wrap(err)
}

func (s *Source) opener(ctx context.Context, part int) stream.Opener[Sample] {
	return func() (stream.Records[Sample], error) {
		r, err := s.files.Open(ctx, part, blockSize, validHeader)
		if err != nil {
			return nil, err
		}
		return newGrouper(r), nil
	}
}
