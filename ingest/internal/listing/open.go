package listing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"unicode/utf8"

	"github.com/millrace/millrace/ingest"
)

// ErrChanged reports a file that is no longer the one that was listed.
var ErrChanged = fmt.Errorf("%w: the file is not the one that was listed", ingest.ErrChanged)

// A bucket is a file system across a network, whose files have versions that are the same for every client.
type bucket interface {
	WithContext(context.Context) fs.FS
}

// shortcuts are the ways in which a bucket, once bound, spares a request.
type shortcuts interface {
	// OpenListed makes sure of the file's version by itself.
	OpenListed(name string, listed fs.FileInfo) (fs.File, error)
	ReadOnce(name string, pool *ingest.Pool) (*ingest.Buffer, error)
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
		return File{Name: name, Size: info.Size(), Version: v.Version(), object: info}
	}
	return File{Name: name, Size: info.Size(), Version: fmt.Sprintf("%x-%x", info.Size(), info.ModTime().UnixMicro())}
}

// Open opens a listed file, with its reads tied to ctx where fsys allows. It fails with [ErrChanged] if the file is
// not the version that was listed.
func Open(ctx context.Context, fsys fs.FS, file File) (fs.File, error) {
	if remote, ok := Bind(ctx, fsys).(shortcuts); ok && file.object != nil {
		return remote.OpenListed(file.Name, file.object)
	}
	f, err := open(Bind(ctx, fsys), file.Name)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && Describe(file.Name, info).Version != file.Version {
		err = &fs.PathError{Op: "open", Path: file.Name, Err: ErrChanged}
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// ReadFile reads whichever version of a file is there into a buffer from pool.
func ReadFile(ctx context.Context, fsys fs.FS, name string, pool *ingest.Pool) (*ingest.Buffer, error) {
	fsys = Bind(ctx, fsys)
	if remote, ok := fsys.(shortcuts); ok {
		// After a failure, the usual way retries and goes on from where a connection was cut.
		if buffer, err := remote.ReadOnce(name, pool); err == nil {
			return buffer, nil
		}
	}
	f, err := open(fsys, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	buffer, err := pool.Get(info.Size())
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(f, buffer.Bytes); err != nil {
		buffer.Release()
		return nil, err
	}
	return buffer, nil
}

func open(fsys fs.FS, name string) (fs.File, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, explain(name, err)
	}
	return f, nil
}

// explain names the cause when a file system lists a name and then refuses it as an "invalid argument". Zip files made
// on Windows often unpack to such names.
func explain(name string, err error) error {
	if utf8.ValidString(name) {
		return err
	}
	return fmt.Errorf("the name %q is not UTF-8, so an fs.FS cannot open it: %w", name, fs.ErrInvalid)
}
