package blobfs

import (
	"context"
	"errors"
	"io/fs"

	"github.com/millrace/millrace/ingest"
)

// A bound FS is what the formats read through. Its methods spare the request with which Open learns what they either
// know already or do not need.
type bound struct{ *FS }

// OpenListed is Open for a file whose info came from this file system. It usually costs no request, and if the object
// has been replaced since, reading fails.
func (f bound) OpenListed(name string, listed fs.FileInfo) (fs.File, error) {
	known, ok := listed.(*info)
	if !ok || known.dir {
		return f.Open(name)
	}
	if known.settled.Load() || len(known.md5) > 0 {
		return f.file(name, known), nil
	}
	// Only an ETag tells this version from another of the same second, and a listing has none.
	if known.tagged.Load() == nil {
		now, err := f.stat(name)
		if err == nil && (now.dir || now.Version() != known.Version()) {
			err = errReplaced
		}
		if err != nil {
			return nil, pathError("open", name, err)
		}
		known.tagged.CompareAndSwap(nil, now)
	}
	return f.file(name, known.tagged.Load()), nil
}

// ReadOnce reads a whole file into a buffer from pool, with one request and no retry.
func (f bound) ReadOnce(name string, pool *ingest.Pool) (buffer *ingest.Buffer, err error) {
	_, err = f.attempt(f.ctx, func(ctx context.Context, progress func()) error {
		r, err := f.bucket.NewReader(ctx, f.prefix+name, nil)
		if err != nil {
			return err
		}
		defer r.Close()
		if r.Size() <= 0 {
			return errors.New("the response may not have stated its size")
		}
		if buffer, err = pool.Get(r.Size()); err == nil {
			_, err = fill(buffer.Bytes, r, progress)
		}
		return err
	})
	if err != nil {
		buffer.Release()
		return nil, err
	}
	return buffer, nil
}
