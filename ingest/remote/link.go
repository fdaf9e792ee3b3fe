package remote

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/millrace/millrace/ingest/internal/flat"
	"github.com/millrace/millrace/internal/frame"
)

// defaultTimeout is long enough for a server's process to be replaced.
const defaultTimeout = 2 * time.Minute

// An endpoint is what both ends need to make links.
type endpoint[B any] struct {
	codecs
	batches *flat.Codec[B]
	role    role
	tls     *tls.Config
	timeout time.Duration
	limit   int64 // on a frame that arrives
	logger  *slog.Logger
}

func newEndpoint[B any](secret []byte, own, peer role, timeout time.Duration, limit int64, logger *slog.Logger) (*endpoint[B], error) {
	if timeout < 0 || limit < 0 {
		return nil, errors.New("remote: an option is negative")
	}
	e := &endpoint[B]{role: own, timeout: cmp.Or(timeout, defaultTimeout), limit: limit, logger: cmp.Or(logger, slog.New(slog.DiscardHandler))}
	var errs [3]error
	e.codecs, errs[0] = messageCodecs()
	e.batches, errs[1] = flat.For[B]()
	e.tls, errs[2] = tlsConfig(secret, own, peer)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("remote: %w", err)
	}
	return e, nil
}

// silence is how long a link may be quiet. It is a part of the timeout, which
// leaves a consumer time to try others.
func (e *endpoint[B]) silence() time.Duration { return e.timeout / 4 }

// A link is an authenticated connection on which each end hears from the other
// at least once a second. Reads fail when it falls silent. Writes wait for as
// long as it takes, which is how a slow consumer holds its server back.
type link struct {
	socket  *socket
	tls     *tls.Conn
	in      *frame.Reader
	out     *frame.Writer
	writing chan struct{} // a lock that testing/synctest can wait on
	buf     []byte        // the last payload

	close func() // returns when nothing of the link is running
}

// open shakes hands by a deadline, which a stranger cannot drag out, or else
// closes conn. The link closes when ctx ends.
func (e *endpoint[B]) open(ctx context.Context, conn net.Conn, deadline time.Time) (*link, error) {
	s := &socket{Conn: conn, silence: e.silence()}
	s.in = timedReader{s}
	l := &link{socket: s, writing: make(chan struct{}, 1)}
	if e.role == server {
		l.tls = tls.Server(s, e.tls)
	} else {
		l.tls = tls.Client(s, e.tls)
	}
	shaking, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := l.tls.HandshakeContext(shaking); err != nil {
		_ = conn.Close() // the handshake's error is the one that matters
		return nil, err
	}
	s.buffer(e.role)
	l.in, l.out = wireFormat(e.limit).NewReader(l.tls), wireFormat(1<<62).NewWriter(l.tls)

	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	l.close = func() { stop(); running.Wait() }
	running.Go(func() {
		<-ctx.Done()
		_ = conn.Close() // it only wakes those who read and write
	})
	running.Go(func() { l.beat(ctx, min(e.silence()/4, time.Second)) })
	return l, nil
}

func (l *link) beat(ctx context.Context, every time.Duration) {
	for {
		select {
		case <-time.After(every):
			if l.send(kindBeat, nil) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// send writes a frame, and then any bodies.
func (l *link) send(kind byte, payload []byte, bodies ...[]byte) error {
	l.writing <- struct{}{}
	defer func() { <-l.writing }()
	if err := l.out.Write(kind, payload); err != nil {
		return err
	}
	for _, body := range bodies {
		if _, err := l.tls.Write(body); err != nil {
			return err
		}
	}
	return l.socket.flush()
}

// receive returns the next frame that is not a beat. The payload is valid until
// the next call.
func (l *link) receive() (kind byte, payload []byte, err error) {
	for kind == kindBeat && err == nil {
		kind, l.buf, err = l.in.Read(l.buf)
	}
	return kind, l.buf, err
}

// A socket lies under TLS, which would make a system call for each 16 KiB.
type socket struct {
	net.Conn
	silence time.Duration
	in      io.Reader
	asked   time.Time // when the last read began

	mu  sync.Mutex // TLS may write an alert from the goroutine that reads
	out *bufio.Writer
}

const socketBuffer = 256 << 10

// buffer starts buffering in the direction that batches go.
func (s *socket) buffer(r role) {
	if r == server {
		s.out = bufio.NewWriterSize(s.Conn, socketBuffer)
	} else {
		s.in = bufio.NewReaderSize(s.in, socketBuffer)
	}
}

func (s *socket) Read(p []byte) (int, error) { return s.in.Read(p) }

func (s *socket) Write(p []byte) (int, error) {
	if s.out == nil {
		return s.Conn.Write(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Write(p)
}

func (s *socket) flush() error {
	if s.out == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Flush()
}

type timedReader struct{ *socket }

func (r timedReader) Read(p []byte) (int, error) {
	r.asked = time.Now()
	if err := r.SetReadDeadline(r.asked.Add(r.silence)); err != nil {
		return 0, err
	}
	return r.Conn.Read(p)
}
