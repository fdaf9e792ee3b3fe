package blobfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"gocloud.dev/blob"
	"golang.org/x/sync/semaphore"
)

// Options tunes an [FS]. The zero value suits a dataset of large files.
type Options struct {
	// ChunkSize is the most bytes that one request asks for. The default is 2 MiB.
	ChunkSize int64
	// Budget bounds, in bytes, what all open files together read ahead, beyond the one chunk that each is reading.
	// The default is 64 MiB.
	Budget int64
	// Attempts is how many times in a row a request may fail without bringing a byte. The default is 6, with waits
	// that start near 100 ms and double.
	Attempts int
	// Timeout is how long a request may go without bringing a byte before it counts as failed. The default is 30 s.
	Timeout time.Duration
	// Logger, if set, is told of each retry.
	Logger *slog.Logger
}

// An FS is a bucket as a read-only file system. It is safe for concurrent use. Its files implement [io.Seeker] and
// [io.ReaderAt].
type FS struct {
	*store
	ctx    context.Context // fs.FS has no other way to carry one
	prefix string
}

// store is what an FS shares with those derived from it.
type store struct {
	bucket *blob.Bucket
	opts   Options
	ahead  *semaphore.Weighted // bytes read ahead
	chunks sync.Pool           // of *[]byte, ChunkSize long
}

// New returns a file system that reads bucket, which the caller closes when done with it.
func New(bucket *blob.Bucket, opts Options) *FS {
	opts.ChunkSize = cmp.Or(max(opts.ChunkSize, 0), 2<<20)
	opts.Budget = cmp.Or(max(opts.Budget, 0), 64<<20)
	opts.Attempts = cmp.Or(max(opts.Attempts, 0), 6)
	opts.Timeout = cmp.Or(max(opts.Timeout, 0), 30*time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	s := &store{bucket: bucket, opts: opts, ahead: semaphore.NewWeighted(opts.Budget)}
	s.chunks.New = func() any { return new(make([]byte, opts.ChunkSize)) }
	return &FS{store: s, ctx: context.Background()}
}

// WithContext returns the same file system with its requests, and those of the files it opens, tied to ctx. The
// formats of ingest call it themselves.
func (f *FS) WithContext(ctx context.Context) fs.FS {
	return bound{&FS{store: f.store, ctx: ctx, prefix: f.prefix}}
}

// Sub implements [fs.SubFS].
func (f *FS) Sub(dir string) (fs.FS, error) {
	if !fs.ValidPath(dir) {
		return nil, pathError("sub", dir, fs.ErrInvalid)
	}
	return &FS{store: f.store, ctx: f.ctx, prefix: f.folderKey(dir)}, nil
}

func (f *FS) folderKey(name string) string {
	if name == "." {
		return f.prefix
	}
	return f.prefix + name + "/"
}

// Open implements [fs.FS]. It costs one request for a file, and fetches none of its bytes.
func (f *FS) Open(name string) (fs.File, error) {
	info, err := f.stat(name)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	if info.IsDir() {
		return &folder{fsys: f, name: name, info: info}, nil
	}
	return f.file(name, info), nil
}

func (f *FS) file(name string, info *info) *file {
	return newFile(f.ctx, name, &object{store: f.store, key: f.prefix + name, info: info})
}

// Stat implements [fs.StatFS].
func (f *FS) Stat(name string) (fs.FileInfo, error) {
	info, err := f.stat(name)
	if err != nil {
		return nil, pathError("stat", name, err)
	}
	return info, nil
}

func (f *FS) stat(name string) (*info, error) {
	if !fs.ValidPath(name) {
		return nil, fs.ErrInvalid
	}
	if name == "." {
		return &info{name: name, dir: true}, nil
	}
	var object *info
	err := f.retry(f.ctx, name, func(ctx context.Context, _ func()) (err error) {
		object, err = f.head(ctx, f.prefix+name)
		return err
	})
	// An empty object may be no more than the mark that some tools leave for a folder.
	if (err == nil && object.size > 0) || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return object, err
	}
	page, _, listErr := f.list(f.folderKey(name), blob.FirstPageToken, 1)
	switch {
	case len(page) > 0:
		return &info{name: path.Base(name), dir: true}, nil
	case err == nil:
		return object, nil
	}
	return nil, cmp.Or(listErr, fs.ErrNotExist)
}

func (s *store) head(ctx context.Context, key string) (*info, error) {
	a, err := s.bucket.Attributes(ctx, key)
	if err != nil {
		return nil, err
	}
	i := &info{name: path.Base(key), size: a.Size, modified: a.ModTime, md5: a.MD5, etag: a.ETag}
	return i.date(a.ModTime), nil
}

func (f *FS) list(prefix string, token []byte, size int) (page []*blob.ListObject, next []byte, err error) {
	err = f.retry(f.ctx, prefix, func(ctx context.Context, _ func()) (err error) {
		page, next, err = f.bucket.ListPage(ctx, token, size, &blob.ListOptions{Prefix: prefix, Delimiter: "/"})
		return err
	})
	return page, next, err
}

// ReadDir implements [fs.ReadDirFS]. The entries' Info costs no further request.
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	if !fs.ValidPath(name) {
		return nil, pathError("readdir", name, fs.ErrInvalid)
	}
	const pageSize = 1000 // the most that S3 gives
	prefix, exists := f.folderKey(name), name == "."
	byName := map[string]*info{}
	var latest time.Time
	for token := blob.FirstPageToken; len(token) > 0; {
		page, next, err := f.list(prefix, token, pageSize)
		if err != nil {
			return nil, pathError("readdir", name, err)
		}
		for _, object := range page {
			if object.ModTime.After(latest) {
				latest = object.ModTime
			}
		}
		for _, object := range page {
			exists = true
			if object.Key == prefix {
				continue // the folder's own mark
			}
			base, dir := strings.CutSuffix(strings.TrimPrefix(object.Key, prefix), "/")
			if base == "." || !fs.ValidPath(base) {
				return nil, pathError("readdir", name, fmt.Errorf("the key %q is not a valid path", object.Key))
			}
			entry := &info{name: base, dir: true}
			if !dir {
				entry = &info{name: base, size: object.Size, modified: object.ModTime, md5: object.MD5}
				entry.date(latest)
			}
			// As in stat, an object hides a folder of the same name unless it is empty.
			if old := byName[base]; old == nil || entry.size > 0 || (dir && old.size == 0) {
				byName[base] = entry
			}
		}
		token = next
	}
	if !exists {
		return nil, pathError("readdir", name, fs.ErrNotExist)
	}
	entries := make([]fs.DirEntry, 0, len(byName))
	for _, entry := range byName {
		entries = append(entries, fs.FileInfoToDirEntry(entry))
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

func pathError(op, name string, err error) error {
	return &fs.PathError{Op: op, Path: name, Err: err}
}
