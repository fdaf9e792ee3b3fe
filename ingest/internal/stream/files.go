package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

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
	codec := Sniff(head)
	if err := r.Foreign(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r.Decompress(codec)
}

// Foreign returns an error if the file, from its start, is one of those that people have in place of a shard.
func (r *Reader) Foreign() error {
	const lfsPointer = "version https://git-lfs"
	head, _ := r.Peek(len(lfsPointer)) // the next read meets the same failure
	switch head := string(head); {
	case head == lfsPointer:
		return errors.New("the file is a Git LFS pointer (run git lfs pull)")
	case strings.HasPrefix(head, "\xfd7zXZ\x00"):
		return fmt.Errorf("xz compression: %w", errors.ErrUnsupported)
	case strings.HasPrefix(head, "BZh") && strings.Contains(head, "1AY&SY"):
		return fmt.Errorf("bzip2 compression: %w", errors.ErrUnsupported)
	}
	return nil
}
