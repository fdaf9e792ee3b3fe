package ingesttest

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"
	"sync"
	"sync/atomic"
	"time"
)

// ErrInjected is the error of a [Fault] that names no other.
var ErrInjected = errors.New("injected fault")

// An FS is a file system that counts what is done to another, and may slow it
// down or make it fail. Its files can seek and read at an offset if the other's can.
type FS struct {
	inner   fs.FS
	latency time.Duration
	faults  []Fault

	bytes, requests, open atomic.Int64

	mu     sync.Mutex
	struck []int // how often, by fault
}

// A Fault makes reads of some files fail.
type Fault struct {
	// Path is a pattern, as for [path.Match]. Empty means every file.
	Path string
	// Offset is the first byte that cannot be read. Those before it can.
	Offset int64
	// Err is the error, by default [ErrInjected]. With [io.EOF], the file seems
	// to end at Offset, though its size says otherwise.
	Err error
	// Times is how often the fault strikes before it heals. Zero means for ever.
	Times int
}

// CountingFS returns fsys unchanged, but for its counters.
func CountingFS(fsys fs.FS) *FS { return &FS{inner: fsys} }

// SlowFS returns fsys with a delay on each request that a bucket would need:
// opening or listing, a read at an offset, and the first read after a seek.
func SlowFS(fsys fs.FS, latency time.Duration) *FS { return &FS{inner: fsys, latency: latency} }

// FaultyFS returns fsys with faults.
func FaultyFS(fsys fs.FS, faults ...Fault) *FS {
	return &FS{inner: fsys, faults: faults, struck: make([]int, len(faults))}
}

// BytesRead returns the number of bytes read from files so far.
func (f *FS) BytesRead() int64 { return f.bytes.Load() }

// Requests returns the number of requests so far, as [SlowFS] defines them.
func (f *FS) Requests() int64 { return f.requests.Load() }

// OpenFiles returns the number of files that are open now.
func (f *FS) OpenFiles() int64 { return f.open.Load() }

func (f *FS) request() {
	f.requests.Add(1)
	time.Sleep(f.latency)
}

// Stat implements [fs.StatFS].
func (f *FS) Stat(name string) (fs.FileInfo, error) {
	f.request()
	return fs.Stat(f.inner, name)
}

// Open implements [fs.FS].
func (f *FS) Open(name string) (fs.File, error) {
	f.request()
	inner, err := f.inner.Open(name)
	if err != nil {
		return nil, err
	}
	f.open.Add(1)
	wrapped := &file{File: inner, fs: f, name: name}
	if random, ok := inner.(randomAccess); ok {
		return &randomFile{wrapped, random}, nil
	}
	return wrapped, nil
}

// read reads into p, which is for the bytes from offset, as far as faults allow.
func (f *FS) read(name string, p []byte, offset int64, read func([]byte) (int, error)) (int, error) {
	first := -1
	f.mu.Lock()
	for i, fault := range f.faults {
		matches, _ := path.Match(fault.Path, name)
		active := fault.Times == 0 || f.struck[i] < fault.Times
		if (matches || fault.Path == "") && active && offset+int64(len(p)) > fault.Offset {
			first, p = i, p[:max(fault.Offset-offset, 0)]
		}
	}
	f.mu.Unlock()

	n, err := read(p)
	f.bytes.Add(int64(n))
	if first < 0 || err != nil || n < len(p) {
		return n, err
	}
	f.mu.Lock()
	f.struck[first]++
	f.mu.Unlock()
	if err = cmp.Or(f.faults[first].Err, ErrInjected); errors.Is(err, io.EOF) {
		return n, err
	}
	return n, &fs.PathError{Op: "read", Path: name, Err: err}
}

type file struct {
	fs.File
	fs     *FS
	name   string
	offset int64
	moved  bool // by a seek, since the last read
	closed atomic.Bool
}

func (f *file) Read(p []byte) (int, error) {
	if f.moved {
		f.moved = false
		f.fs.request()
	}
	n, err := f.fs.read(f.name, p, f.offset, f.File.Read)
	f.offset += int64(n)
	return n, err
}

func (f *file) ReadDir(n int) ([]fs.DirEntry, error) {
	if dir, ok := f.File.(fs.ReadDirFile); ok {
		return dir.ReadDir(n)
	}
	return nil, &fs.PathError{Op: "readdir", Path: f.name, Err: fs.ErrInvalid}
}

func (f *file) Close() error {
	if !f.closed.Swap(true) {
		f.fs.open.Add(-1)
	}
	return f.File.Close()
}

type randomAccess interface {
	io.ReaderAt
	io.Seeker
}

type randomFile struct {
	*file
	inner randomAccess
}

func (f *randomFile) ReadAt(p []byte, offset int64) (int, error) {
	f.fs.request()
	return f.fs.read(f.name, p, offset, func(p []byte) (int, error) { return f.inner.ReadAt(p, offset) })
}

func (f *randomFile) Seek(offset int64, whence int) (int64, error) {
	offset, err := f.inner.Seek(offset, whence)
	if err == nil && offset != f.offset {
		f.offset, f.moved = offset, true
	}
	return offset, err
}
