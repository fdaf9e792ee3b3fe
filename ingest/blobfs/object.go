package blobfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/ingest"
)

// Every response carries the object's size and time of modification, and that is how a replacement is noticed. But
// the time is in whole seconds, so an object replaced within a second of being written may show neither change, and
// only its ETag, which costs a request of its own, tells. That request is made until the second is surely over.
const (
	// settling is how long after first seeing a version we know, by our own clock, that its second is over.
	settling = 2 * time.Second
	// maxSkew is how far our clock may be from the service's before S3 and Azure refuse our signatures.
	maxSkew = 15 * time.Minute
)

var errReplaced = fmt.Errorf("%w: the object has been replaced", ingest.ErrChanged)

// date marks a version as settled if its second is plainly over, by our clock or by the latest time that the service
// has given to another object.
func (i *info) date(latest time.Time) *info {
	i.seen = time.Now()
	i.settled.Store(i.seen.Sub(i.modified) > maxSkew+settling || latest.Sub(i.modified) > settling)
	return i
}

// An object is one version of a key.
type object struct {
	*store
	key  string
	info *info
}

// fetch fills p from offset off, which must lie within the object, with one request for each chunk if nothing goes wrong.
func (o *object) fetch(ctx context.Context, p []byte, off int64) error {
	settled := o.info.settled.Load()
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(maxRequests)
	for start, step := int64(0), o.opts.ChunkSize; start < int64(len(p)); start += step {
		group.Go(func() error {
			return o.fetchChunk(inner, p[start:min(start+step, int64(len(p)))], off+start)
		})
	}
	if err := group.Wait(); err != nil || settled || len(p) == 0 {
		return err
	}
	return o.retry(ctx, o.key, func(ctx context.Context, _ func()) error { return o.confirm(ctx) })
}

func (o *object) fetchChunk(ctx context.Context, p []byte, off int64) error {
	return o.retry(ctx, o.key, func(ctx context.Context, progress func()) error {
		n, err := o.get(ctx, p, off, progress)
		p, off = p[n:], off+int64(n)
		// A range beyond the end of a shorter replacement fails with an error that does not say so.
		if err != nil && n == 0 && lasting(err) == nil && errors.Is(o.confirm(ctx), errReplaced) {
			return errReplaced
		}
		return err
	})
}

func (o *object) get(ctx context.Context, p []byte, off int64, progress func()) (int, error) {
	r, err := o.bucket.NewRangeReader(ctx, o.key, off, int64(len(p)), nil)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	if r.Size() != o.info.size {
		return 0, errReplaced
	}
	if modified := r.ModTime().Unix(); modified != o.info.modified.Unix() {
		// The same content may have been uploaded again, and some services round the times in their headers up.
		now, err := o.head(ctx, o.key)
		if err != nil || now.Version() != o.info.Version() || now.modified.Unix() != modified {
			return 0, cmp.Or(err, errReplaced)
		}
	}
	return fill(p, r, progress)
}

func fill(p []byte, r io.Reader, progress func()) (int, error) {
	done := 0
	for {
		n, err := r.Read(p[done:])
		if n > 0 {
			progress()
		}
		switch done += n; {
		case done == len(p):
			return done, nil
		case errors.Is(err, io.EOF):
			return done, errCut
		case err != nil:
			return done, err
		}
	}
}

// errCut is not io.ErrUnexpectedEOF, which a format would take for a file that is cut short.
var errCut = errors.New("the response ended early")

// confirm asks the service whether the object is still the version that was opened.
func (o *object) confirm(ctx context.Context) error {
	asked := time.Now()
	now, err := o.head(ctx, o.key)
	if err != nil || (o.info.etag != "" && now.etag != o.info.etag) || now.Version() != o.info.Version() {
		return cmp.Or(err, errReplaced)
	}
	if asked.Sub(o.info.seen) > settling {
		o.info.settled.Store(true)
	}
	return nil
}
