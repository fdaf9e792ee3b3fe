package mds

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"slices"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/listing"
	"github.com/millrace/millrace/ingest/internal/stream"
)

// zstdMemory is what a decoder holds for a shard at Mosaic's usual levels.
const zstdMemory = 4 << 20

// Options says which shards to read.
type Options struct {
	// Path is a file, a folder or a glob within the file system; the default is its root. A folder stands for its
	// index.json or, if it has none, for those in the folders below it. An index stands for all its shards, which must
	// exist. A shard stands for itself, and needs its index beside it.
	Path string
}

// A Source is a listed set of shards. It implements [ingest.Source].
type Source struct {
	fsys   fs.FS
	shards []shard
	parts  []ingest.Part
}

// Open reads the indexes.
func Open(ctx context.Context, fsys fs.FS, opts Options) (*Source, error) {
	shards, err := locate(ctx, fsys, opts.Path)
	if err != nil {
		return nil, wrap(err)
	}
	s := &Source{fsys: fsys, shards: shards, parts: make([]ingest.Part, len(shards))}
	var unhashed []listing.File
	for _, shard := range shards {
		if len(shard.hashes) == 0 {
			unhashed = append(unhashed, shard.file)
		}
	}
	prints, err := listing.Fingerprints(ctx, fsys, unhashed)
	if err != nil {
		return nil, wrap(err)
	}
	for i, shard := range shards {
		part := ingest.Part{Name: shard.file.Name, Records: shard.samples, Bytes: shard.file.Size}
		if len(shard.hashes) == 0 {
			part.Version, prints = prints[0], prints[1:]
		} else {
			part.Version = shard.hashes[slices.Min(slices.Collect(maps.Keys(shard.hashes)))]
		}
		if part.Memory = offsetSize * shard.samples; shard.codec == stream.Zstd {
			part.Memory += zstdMemory
		}
		s.parts[i] = part
	}
	return s, nil
}

// Columns returns the columns of the first shard, sorted by name. Those of others may differ.
func (s *Source) Columns() []Column { return s.shards[0].schema.list() }

// Parts returns a part for each shard, in the order of the indexes.
func (s *Source) Parts() []ingest.Part { return s.parts }

// Read implements [ingest.Source]. A sample whose sizes do not add up, or that is over the size limit, is a bad
// record. A shard that disagrees with its index is lost.
func (s *Source) Read(ctx context.Context, part int, from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[Sample], error] {
	return stream.Read(func() (stream.Records[Sample], error) {
		return openShard(ctx, s.fsys, &s.shards[part], pool)
	}, from, pool)
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("mds: %w", err)
}
