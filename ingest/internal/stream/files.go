package stream

import (
	"context"
	"errors"
	"io/fs"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/listing"
)

// Files is a dataset in which each file is a part.
type Files struct {
	FS    fs.FS
	Files []listing.File
	Parts []ingest.Part // their record counts are unknown
}

// NewFiles describes listed files as parts.
func NewFiles(ctx context.Context, fsys fs.FS, files []listing.File) (Files, error) {
	versions, err := listing.Fingerprints(ctx, fsys, files)
	if err != nil {
		return Files{}, err
	}
	parts := make([]ingest.Part, len(files))
	for i, file := range files {
		parts[i] = ingest.Part{Name: file.Name, Version: versions[i], Records: ingest.Unknown, Bytes: file.Size}
	}
	return Files{FS: fsys, Files: files, Parts: parts}, nil
}

// FindFiles is [listing.Find], then [NewFiles].
func FindFiles(ctx context.Context, fsys fs.FS, pattern string, kind listing.Kind) (Files, error) {
	files, err := listing.Find(ctx, fsys, pattern, kind)
	if err != nil {
		return Files{}, err
	}
	return NewFiles(ctx, fsys, files)
}

// Open opens a part, and decompresses it if it starts with a codec's magic number and not with a header, n bytes
// long, that plain recognises.
func (f Files) Open(ctx context.Context, part, n int, plain func(header []byte) bool) (*Reader, error) {
	r, err := Open(ctx, f.FS, f.Files[part])
	if err != nil {
		return nil, err
	}
	head, err := r.Peek(n)
	if err == nil && plain(head) {
		return r, nil
	}
	if err != nil && int64(len(head)) < f.Files[part].Size {
		return nil, errors.Join(cut(err), r.Close())
	}
	return r.Decompress(Sniff(head))
}
