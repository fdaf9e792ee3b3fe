package listing

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
)

// ErrChanged reports a file that is no longer the one that was listed.
var ErrChanged = errors.New("the file has changed since it was listed")

// A bucket is a file system across a network, whose files have versions that are the same for every client.
type bucket interface {
	WithContext(context.Context) fs.FS
}

// Bind returns fsys with its calls tied to ctx, if it has a method WithContext(context.Context) fs.FS, as a bucket
// does; otherwise fsys itself.
func Bind(ctx context.Context, fsys fs.FS) fs.FS {
	if remote, ok := fsys.(bucket); ok {
		return remote.WithContext(ctx)
	}
	return fsys
}

// Describe returns the File for a name and its info. The version is the result of info's method Version() string, if
// it has one, as a bucket's objects do; otherwise it is made of the size and the time of modification.
func Describe(name string, info fs.FileInfo) File {
	if v, ok := info.(interface{ Version() string }); ok {
		return File{Name: name, Size: info.Size(), Version: v.Version()}
	}
	return File{Name: name, Size: info.Size(), Version: fmt.Sprintf("%x-%x", info.Size(), info.ModTime().UnixMicro())}
}

// Open opens a listed file, with its reads tied to ctx where fsys allows. It fails with [ErrChanged] if the file is
// not the version that was listed.
func Open(ctx context.Context, fsys fs.FS, file File) (fs.File, error) {
	f, err := Bind(ctx, fsys).Open(file.Name)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && Describe(file.Name, info) != file {
		err = &fs.PathError{Op: "open", Path: file.Name, Err: ErrChanged}
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
