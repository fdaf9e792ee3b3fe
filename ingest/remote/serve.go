package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/ingest"
)

// ServeOptions configure [Serve].
type ServeOptions struct {
	// Timeout should be the consumers'. One that is silent for a quarter of it is
	// cut off, and its rank's loader stops. Zero means two minutes.
	Timeout time.Duration
	// Logger is told of connections that fail.
	Logger *slog.Logger
}

// Serve gives the batches of each loader to the consumer of its rank. It
// returns nil once ctx has ended, having closed the listener and every connection.
//
// A loader runs only while its consumer is in an epoch, and keeps to its budget
// however slow that is. It is resumed from its consumer's states, not from its
// own options. The secret must be 16 bytes or more, chosen at random.
func Serve[B any](ctx context.Context, listener net.Listener, secret []byte, loaders []*ingest.Loader[B], opts ServeOptions) error {
	defer listener.Close()
	e, err := newEndpoint[B](secret, server, consumer, opts.Timeout, maxRequest, opts.Logger)
	if err != nil {
		return err
	}
	s := &service[B]{endpoint: e, seats: map[int]*seat[B]{}}
	for _, loader := range loaders {
		rank := loader.State().Rank()
		if s.seats[rank] != nil {
			return fmt.Errorf("remote: two loaders have rank %d", rank)
		}
		s.seats[rank] = &seat[B]{loader: loader, taken: make(chan struct{}, 1)}
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() {
		<-ctx.Done()
		_ = listener.Close() // it only wakes Accept
	})
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			running.Go(func() {
				if err := s.handle(ctx, conn); err != nil && ctx.Err() == nil {
					e.logger.WarnContext(ctx, "connection failed", "peer", conn.RemoteAddr(), "error", err)
				}
			})
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("remote: %w", err)
		default: // out of descriptors, say, which passes
			e.logger.WarnContext(ctx, "cannot accept", "error", err)
			time.Sleep(50 * time.Millisecond)
		}
	}
}

type service[B any] struct {
	*endpoint[B]
	seats map[int]*seat[B] // by rank
}

// handle answers the one request of a connection.
func (s *service[B]) handle(ctx context.Context, conn net.Conn) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	l, err := s.open(ctx, conn, time.Now().Add(s.silence()))
	if err != nil {
		return err
	}
	defer l.close()

	req, err := s.readRequest(l)
	if err != nil && !malformed(err) {
		return err
	}
	// Closing before the consumer does could reset the connection, and take with
	// it what has not been read yet.
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() {
		defer hangUp()
		for { // only beats are due, and they are empty
			if h, err := l.in.Next(); err != nil || h.Kind != kindBeat || h.Size != 0 {
				return
			}
		}
	})
	if err == nil {
		err = s.answer(ctx, l, req, hangUp)
	}
	if err == nil || ctx.Err() != nil {
		return nil // a server that is going away lets its consumers look for the next
	}
	payload, encodeErr := s.failure.Marshal(failureOf(err))
	if encodeErr != nil || l.send(kindFailure, payload) != nil {
		hangUp()
	}
	return err
}

func (s *service[B]) readRequest(l *link) (request, error) {
	kind, payload, err := l.receive()
	if err != nil {
		return request{}, err
	}
	if kind != kindRequest {
		return request{}, unexpected(kind)
	}
	return s.request.Unmarshal(payload)
}

func (s *service[B]) answer(ctx context.Context, l *link, req request, hangUp func()) error {
	seat := s.seats[req.Rank]
	if seat == nil {
		return fmt.Errorf("rank %d is not served here, only %v", req.Rank, slices.Sorted(maps.Keys(s.seats)))
	}
	if own := s.batches.Schema(); req.Schema != own {
		return fmt.Errorf("the batches are %s, and the consumer expects %s", own, req.Schema)
	}
	if req.Count {
		return s.count(ctx, l, seat.loader)
	}
	if err := seat.take(ctx, req, hangUp); err != nil {
		return err
	}
	defer seat.leave()
	loader := seat.loader
	if err := loader.Resume(req.Resume...); err != nil {
		return err
	}

	var payload []byte
	if !req.Greeting {
		for batch, err := range loader.Epoch(ctx, req.Epoch) {
			var bodies [][]byte
			if err == nil {
				payload, err = s.appendReply(payload[:0], loader, batch.Len)
			}
			if err == nil {
				payload, bodies, err = s.batches.Split(payload, batch.Data)
			}
			if err == nil {
				err = l.send(kindBatch, payload, bodies...)
			}
			batch.Release()
			if err != nil {
				return err
			}
		}
	}
	payload, err := s.appendReply(payload[:0], loader, 0)
	if err != nil {
		return err
	}
	return l.send(kindEnd, payload)
}

func (s *service[B]) count(ctx context.Context, l *link, loader *ingest.Loader[B]) error {
	batches, err := loader.Batches(ctx)
	if err != nil {
		return err
	}
	payload, err := s.reply.Marshal(reply{Batches: batches})
	if err != nil {
		return err
	}
	return l.send(kindEnd, payload)
}

func (s *service[B]) appendReply(dst []byte, loader *ingest.Loader[B], records int) ([]byte, error) {
	state, err := loader.State().MarshalBinary()
	if err != nil {
		return nil, err
	}
	return s.reply.Append(dst, &reply{Len: records, State: state, Work: workOf(loader.Stats(), len(s.seats))})
}

// A seat is a rank. It belongs to the consumer that dialled last, and to that
// consumer's latest connection, since an earlier one may be dead without the
// server knowing yet.
type seat[B any] struct {
	loader *ingest.Loader[B]
	taken  chan struct{} // held while the loader is in use

	mu       sync.Mutex
	consumer string
	serial   int64
	evict    func()
}

func (s *seat[B]) take(ctx context.Context, req request, evict func()) error {
	s.mu.Lock()
	switch {
	case s.consumer == req.Consumer && req.Serial < s.serial:
		s.mu.Unlock()
		return errors.New("the consumer has made a later request")
	case s.consumer != req.Consumer && s.consumer != "" && !req.Greeting:
		s.mu.Unlock()
		return fmt.Errorf("another consumer has dialled rank %d since", req.Rank)
	case s.evict != nil:
		s.evict()
	}
	s.consumer, s.serial, s.evict = req.Consumer, req.Serial, evict
	s.mu.Unlock()
	select {
	case s.taken <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *seat[B]) leave() { <-s.taken }
