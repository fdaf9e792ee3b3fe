package parquet

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"

	"github.com/millrace/millrace/ingest/internal/listing"
	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

// concurrentRequests is how many footers, or columns, are asked for at once. In a bucket each is mostly waiting.
const concurrentRequests = 16

var (
	// parquetName matches what must be a Parquet file, including pandas' data.parquet.gzip.
	parquetName = regexp.MustCompile(`(?i)\.(parquet|parq|pq)(\.(snappy|gzip|gz|zstd|zst|lz4|brotli|br))?$`)
	// bareName matches what may be one: Hive, Athena and Spark's Hive tables write files without an extension.
	bareName = regexp.MustCompile(`^[^.]*$|\.c\d{3}$`)
)

const whatFiles = "Parquet files (*.parquet)"

// A dataset is the files that a path stands for.
type dataset struct {
	fsys       fs.FS
	path       string
	files      []listing.File
	partitions []*colfile.Node
}

func list(ctx context.Context, fsys fs.FS, pattern string) (*dataset, error) {
	files, err := listing.Find(ctx, fsys, pattern, listing.Kind{
		What:   whatFiles,
		Accept: func(base string) bool { return parquetName.MatchString(base) || bareName.MatchString(base) },
	})
	if err != nil {
		return nil, err
	}
	var p partitions
	for _, f := range files {
		p.add(f.Name)
	}
	return &dataset{fsys: fsys, path: pattern, files: files, partitions: p.nodes()}, nil
}

// A lostFileError is the error for a file whose footer is missing or damaged. Any other failure to read a footer might pass,
// or not happen on another rank.
type lostFileError struct{ error }

func (e lostFileError) Unwrap() error { return e.error }

func isLost(err error) bool { return errors.As(err, new(lostFileError)) }

// footer returns nil for a bystander, such as a LICENSE: a file that only might have been Parquet, and is not.
func (d *dataset) footer(ctx context.Context, file listing.File) (*colfile.Footer, error) {
	if err := ctx.Err(); err != nil {
		return nil, context.Cause(ctx)
	}
	f, err := openFile(ctx, d.fsys, file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	footer, err := colfile.ReadFooter(f, file.Size)
	notParquet := errors.Is(err, colfile.ErrNotParquet)
	switch {
	case notParquet && !parquetName.MatchString(file.Name) && file.Name != path.Clean(d.path):
		return nil, nil
	case notParquet || errors.Is(err, colfile.ErrFooter):
		return nil, lostFileError{err}
	}
	return footer, err
}

// noFiles is the error when every file was a bystander.
func (d *dataset) noFiles() error { return listing.Empty(whatFiles, d.path, d.files[0].Name) }

// A randomFile is an open file that can be read at any offset.
type randomFile struct {
	io.ReaderAt
	io.Closer
	local    bool
	requests int // that are worth making at once
}

func openFile(ctx context.Context, fsys fs.FS, file listing.File) (*randomFile, error) {
	f, err := listing.Open(ctx, fsys, file)
	if err != nil {
		return nil, err
	}
	switch r := f.(type) {
	case *os.File:
		return &randomFile{r, f, true, 1}, nil
	case io.ReaderAt:
		return &randomFile{r, f, false, concurrentRequests}, nil
	case io.ReadSeeker:
		return &randomFile{seeker{r}, f, false, 1}, nil
	}
	return nil, errors.Join(errors.New("the file system cannot seek, which Parquet needs"), f.Close())
}

type seeker struct{ io.ReadSeeker }

func (s seeker) ReadAt(p []byte, offset int64) (int, error) {
	if _, err := s.Seek(offset, io.SeekStart); err != nil {
		return 0, err
	}
	return io.ReadFull(s, p)
}
