package mds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"

	"github.com/millrace/millrace/ingest/internal/listing"
	"github.com/millrace/millrace/ingest/internal/stream"
)

const (
	indexName = "index.json"
	version   = 2
	// maxIndex is enough for a million shards.
	maxIndex = 1 << 30
)

type index struct {
	Shards  []shardInfo `json:"shards"`
	Version int         `json:"version"`
}

// A shardConfig is at the head of each shard, and again in the index.
type shardConfig struct {
	Encodings   []string `json:"column_encodings"`
	Names       []string `json:"column_names"`
	Sizes       []*int64 `json:"column_sizes"` // nil where each sample has its own
	Compression *string  `json:"compression"`
	Format      string   `json:"format"`
	Hashes      []string `json:"hashes"`
	SizeLimit   *int64   `json:"size_limit"`
	Version     int      `json:"version"`
}

type shardInfo struct {
	shardConfig
	Raw     fileInfo  `json:"raw_data"`
	Samples int64     `json:"samples"`
	Zip     *fileInfo `json:"zip_data"`
}

type fileInfo struct {
	Name   string            `json:"basename"`
	Bytes  int64             `json:"bytes"`
	Hashes map[string]string `json:"hashes"`
}

func readIndex(ctx context.Context, fsys fs.FS, name string) ([]shardInfo, error) {
	f, err := listing.Bind(ctx, fsys).Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var x index
	if err := json.NewDecoder(io.LimitReader(f, maxIndex)).Decode(&x); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if x.Version != version {
		return nil, fmt.Errorf("%s: version %d, where only %d can be read", name, x.Version, version)
	}
	for i := range x.Shards {
		if err := x.Shards[i].validate(); err != nil {
			return nil, fmt.Errorf("%s: shard %d: %w", name, i, err)
		}
	}
	return x.Shards, nil
}

func (s *shardInfo) validate() error {
	switch {
	case s.Format != "mds" || s.Version != version:
		return fmt.Errorf(`format %q, version %d, where only "mds", version %d, can be read`, s.Format, s.Version, version)
	case len(s.Encodings) != len(s.Names) || len(s.Sizes) != len(s.Names):
		return errors.New("the lists of column names, encodings and sizes differ in length")
	case s.Raw.Bytes > math.MaxUint32 || s.Samples < 0 || s.Samples > s.Raw.Bytes/4:
		return fmt.Errorf("%d samples in %d bytes is impossible", s.Samples, s.Raw.Bytes)
	case !fs.ValidPath(s.Raw.Name) || (s.Zip != nil && !fs.ValidPath(s.Zip.Name)):
		return fmt.Errorf("%q is not inside the dataset's folder", s.Raw.Name)
	}
	return nil
}

// parseCompression parses a name such as "zstd:7".
func parseCompression(compression *string) (stream.Codec, error) {
	if compression == nil {
		return stream.Plain, nil
	}
	switch name, _, _ := strings.Cut(*compression, ":"); Compression(name) {
	case "":
		return stream.Plain, nil
	case Zstd:
		return stream.Zstd, nil
	case Gzip:
		return stream.Gzip, nil
	default:
		return "", fmt.Errorf("compression %q is neither %q nor %q", *compression, Zstd, Gzip)
	}
}
