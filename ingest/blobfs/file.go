package blobfs

import (
	"context"
	"io"
	"io/fs"
)

// maxRequests is how many requests one Read or ReadAt keeps in flight. Services cap each connection's speed, near
// 100 MB/s on S3.
const maxRequests = 8

// A file is an open object. Read and Seek are for one goroutine; ReadAt is for any number.
type file struct {
	ctx    context.Context
	cancel context.CancelFunc
	name   string
	object *object

	offset int64
	window []*chunk // consecutive chunks, fetched or on their way; the first holds offset
	depth  int      // how long the window may be; it grows while Read has to wait
	closed bool
}

// A chunk is a range of the object that is being fetched in the background.
type chunk struct {
	start, end int64
	buffer     *[]byte
	charged    bool // to the budget
	cancel     context.CancelFunc
	done       chan struct{}
	err        error
}

func newFile(ctx context.Context, name string, o *object) *file {
	ctx, cancel := context.WithCancel(ctx)
	return &file{ctx: ctx, cancel: cancel, name: name, object: o, depth: 1}
}

func (f *file) Stat() (fs.FileInfo, error) { return f.object.info, nil }

// Close ends the file's requests and waits for them.
func (f *file) Close() error {
	if f.closed {
		return pathError("close", f.name, fs.ErrClosed)
	}
	f.closed = true
	f.cancel()
	f.drop(len(f.window))
	return nil
}

// ReadAt fetches straight into p, and nothing beyond it.
func (f *file) ReadAt(p []byte, off int64) (int, error) {
	if off < 0 {
		return 0, pathError("read", f.name, fs.ErrInvalid)
	}
	n := max(min(int64(len(p)), f.object.info.size-off), 0)
	if err := f.object.fetch(f.ctx, p[:n], off); err != nil {
		return 0, pathError("read", f.name, err)
	}
	if n < int64(len(p)) {
		return int(n), io.EOF
	}
	return int(n), nil
}

// Read takes its bytes from the window, and keeps the window full.
func (f *file) Read(p []byte) (int, error) {
	rest := f.object.info.size - f.offset
	switch {
	case f.closed:
		return 0, pathError("read", f.name, fs.ErrClosed)
	case rest <= 0:
		return 0, io.EOF
	case len(p) == 0:
		return 0, nil
	case len(f.window) == 0 && int64(len(p)) >= rest:
		n, err := f.ReadAt(p[:rest], f.offset)
		f.offset += int64(n)
		return n, err
	}
	f.extend()
	c := f.window[0]
	select {
	case <-c.done:
	default:
		<-c.done
		f.depth = min(2*f.depth, maxRequests)
	}
	if c.err != nil {
		f.drop(len(f.window))
		return 0, pathError("read", f.name, c.err)
	}
	n := copy(p, (*c.buffer)[f.offset-c.start:c.end-c.start])
	if f.offset += int64(n); f.offset == c.end {
		f.drop(1)
	}
	return n, nil
}

// Seek keeps what it can of the window.
func (f *file) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		offset += f.object.info.size
	}
	if offset < 0 {
		return 0, pathError("seek", f.name, fs.ErrInvalid)
	}
	passed := 0
	for passed < len(f.window) && (offset < f.window[passed].start || offset >= f.window[passed].end) {
		passed++
	}
	if f.drop(passed); len(f.window) == 0 && offset != f.offset {
		f.depth = 1
	}
	f.offset = offset
	return offset, nil
}

// extend starts requests until the window is as long as it may be. The first chunk needs no budget, so that a file
// never waits for other files.
func (f *file) extend() {
	o := f.object
	for len(f.window) < f.depth {
		c := chunk{start: f.offset, charged: len(f.window) > 0}
		if c.charged {
			c.start = f.window[len(f.window)-1].end
		}
		if c.start >= o.info.size || (c.charged && !o.ahead.TryAcquire(o.opts.ChunkSize)) {
			return
		}
		f.window = append(f.window, f.start(c))
	}
}

func (f *file) start(c chunk) *chunk {
	o := f.object
	ctx, cancel := context.WithCancel(f.ctx)
	c.end = min(c.start+o.opts.ChunkSize, o.info.size)
	c.buffer, c.cancel, c.done = o.chunks.Get().(*[]byte), cancel, make(chan struct{})
	go func() {
		defer close(c.done)
		c.err = o.fetch(ctx, (*c.buffer)[:c.end-c.start], c.start)
	}()
	return &c
}

// drop gives up the first n chunks of the window.
func (f *file) drop(n int) {
	for _, c := range f.window[:n] {
		c.cancel()
	}
	for _, c := range f.window[:n] {
		<-c.done
		f.object.chunks.Put(c.buffer)
		f.refund(c)
	}
	if f.window = f.window[n:]; len(f.window) > 0 {
		f.refund(f.window[0])
	}
}

func (f *file) refund(c *chunk) {
	if c.charged {
		c.charged = false
		f.object.ahead.Release(f.object.opts.ChunkSize)
	}
}
