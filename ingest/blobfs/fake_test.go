package blobfs_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/driver"
	"gocloud.dev/gcerrors"
)

// A service is a driver of buckets that answers as S3 does, with times in whole seconds, and misbehaves on demand.
type service struct {
	driver.Bucket // nil: nothing writes

	latency time.Duration
	digests bool
	// fault is asked about each ranged request, numbered from 0: how many bytes to send, and how to end then. A nil
	// error leaves the request alone, and errHang makes it stall.
	fault func(request int) (int, error)

	mu             sync.Mutex
	objects        map[string]stored
	writes         int
	offsets        []int64 // of the ranged requests
	requests       int
	sent           int64
	active, atOnce int
}

type stored struct {
	data     []byte
	modified time.Time
	etag     string
}

// digest stands for an MD5, which a service lacks for an object that was uploaded in parts.
func (s *service) digest(object stored) []byte {
	if !s.digests {
		return nil
	}
	return object.data
}

var errHang = errors.New("hang")

func newService(objects map[string][]byte) *service {
	s := &service{objects: map[string]stored{}}
	for key, data := range objects {
		s.put(key, data, time.Now().Add(-time.Hour))
	}
	return s
}

func (s *service) put(key string, data []byte, modified time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	s.objects[key] = stored{data, modified.Truncate(time.Second), strconv.Itoa(s.writes)}
}

// request waits out the latency, and returns with the service locked.
func (s *service) request(ctx context.Context, key string) (stored, error) {
	s.mu.Lock()
	s.requests++
	s.active++
	s.atOnce = max(s.atOnce, s.active)
	s.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-time.After(s.latency):
	}
	s.mu.Lock()
	s.active--
	object, ok := s.objects[key]
	if ctx.Err() == nil && !ok {
		return object, fs.ErrNotExist
	}
	return object, ctx.Err()
}

func (s *service) Close() error { return nil }

func (s *service) ErrorCode(err error) gcerrors.ErrorCode {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return gcerrors.NotFound
	case errors.Is(err, fs.ErrPermission):
		return gcerrors.PermissionDenied
	default:
		return gcerrors.Unknown
	}
}

func (s *service) Attributes(ctx context.Context, key string) (*driver.Attributes, error) {
	object, err := s.request(ctx, key)
	defer s.mu.Unlock()
	return &driver.Attributes{Size: int64(len(object.data)), ModTime: object.modified, ETag: object.etag, MD5: s.digest(object)}, err
}

func (s *service) ListPaged(ctx context.Context, opts *driver.ListOptions) (*driver.ListPage, error) {
	_, _ = s.request(ctx, "")
	defer s.mu.Unlock()
	page, last := &driver.ListPage{}, string(opts.PageToken)
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		rest, ok := strings.CutPrefix(key, opts.Prefix)
		name, _, dir := strings.Cut(rest, "/")
		object := s.objects[key]
		if dir {
			key = opts.Prefix + name + "/"
		}
		if !ok || key <= last {
			continue
		}
		if len(page.Objects) == opts.PageSize {
			page.NextPageToken = []byte(last)
			break
		}
		// Some services list times more finely than they report them.
		modified := object.modified.Add(time.Millisecond)
		page.Objects = append(page.Objects, &driver.ListObject{
			Key: key, IsDir: dir, Size: int64(len(object.data)), ModTime: modified, MD5: s.digest(object),
		})
		last = key
	}
	return page, ctx.Err()
}

func (s *service) NewRangeReader(ctx context.Context, key string, offset, length int64, _ *driver.ReaderOptions) (driver.Reader, error) {
	object, err := s.request(ctx, key)
	defer s.mu.Unlock()
	size := int64(len(object.data))
	if err == nil && offset >= size {
		err = errors.New("416 range not satisfiable")
	}
	if err != nil {
		return nil, err
	}
	r := &response{ctx: ctx, end: io.EOF, attributes: driver.ReaderAttributes{Size: size, ModTime: object.modified}}
	if length < 0 {
		length = size
	}
	data := object.data[offset:min(offset+length, size)]
	if s.offsets = append(s.offsets, offset); s.fault != nil {
		if n, err := s.fault(len(s.offsets) - 1); err != nil && n < len(data) {
			data, r.end = data[:n], err
		}
	}
	s.sent += int64(len(data))
	r.data.Reset(data)
	return r, nil
}

type response struct {
	ctx        context.Context
	data       bytes.Reader
	end        error
	attributes driver.ReaderAttributes
}

func (r *response) Attributes() *driver.ReaderAttributes { return &r.attributes }
func (r *response) As(any) bool                          { return false }
func (r *response) Close() error                         { return nil }

func (r *response) Read(p []byte) (int, error) {
	switch {
	case r.data.Len() > 0:
		return r.data.Read(p)
	case errors.Is(r.end, errHang):
		<-r.ctx.Done()
		return 0, r.ctx.Err()
	default:
		return 0, r.end
	}
}

func (s *service) bucket() *blob.Bucket { return blob.NewBucket(s) }
