package blobfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"time"
)

// info describes an object or a folder.
type info struct {
	name     string
	size     int64
	modified time.Time
	md5      []byte // if the service knows it
	etag     string // listings lack it
	dir      bool

	seen    time.Time            // by our clock, once the service had answered
	settled atomic.Bool          // any replacement from now on has a later time: see [settling]
	tagged  atomic.Pointer[info] // the same version with its ETag, once that has been asked for
}

func (i *info) Name() string { return i.name }
func (i *info) Size() int64  { return i.size }
func (i *info) IsDir() bool  { return i.dir }
func (i *info) Sys() any     { return nil }

// ModTime is in whole seconds, which is all that HTTP headers carry, although listings may say more.
func (i *info) ModTime() time.Time { return i.modified.Truncate(time.Second) }

func (i *info) Mode() fs.FileMode {
	if i.dir {
		return fs.ModeDir | 0o555
	}
	return 0o444
}

// Version names the object's content, in the same way whether the object was listed or opened.
func (i *info) Version() string {
	if len(i.md5) > 0 {
		return fmt.Sprintf("%x-%x", i.size, i.md5)
	}
	return fmt.Sprintf("%x-%x", i.size, i.modified.Unix())
}

// A folder is an open prefix.
type folder struct {
	fsys    *FS
	name    string
	info    *info
	entries []fs.DirEntry // nil until listed
}

func (d *folder) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *folder) Close() error               { return nil }

func (d *folder) Read([]byte) (int, error) {
	return 0, pathError("read", d.name, errors.New("is a folder"))
}

func (d *folder) ReadDir(n int) ([]fs.DirEntry, error) {
	if d.entries == nil {
		var err error
		if d.entries, err = d.fsys.ReadDir(d.name); err != nil {
			return nil, err
		}
	}
	if n > 0 && len(d.entries) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.entries) {
		n = len(d.entries)
	}
	entries := d.entries[:n:n]
	d.entries = d.entries[n:]
	return entries, nil
}
