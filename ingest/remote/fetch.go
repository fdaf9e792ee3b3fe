package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/flat"
	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/internal/frame"
)

// ErrUnreachable means that the server has been gone or silent for the whole
// of Options.Timeout.
var ErrUnreachable = errors.New("the server is unreachable")

// An arrival is a batch, or the end of what was asked for.
type arrival[B any] struct {
	batch ingest.Batch[B]
	state []byte
	work  work // since the first request
	end   bool

	batches int64
}

// A fetch gets the answer to one request, over as many connections as it takes.
type fetch[B any] struct {
	*Loader[B]
	request request
	deliver func(arrival[B])

	last  arrival[B] // delivered
	heard time.Time  // when the silence began that ended an attempt
	// deadline is set when an attempt fails. Only a batch clears it, so that a
	// server which dies each time it starts is given up on.
	deadline time.Time
	pauses   *backoff.ExponentialBackOff
}

func (l *Loader[B]) fetch(ctx context.Context, req request, deliver func(arrival[B])) error {
	req.Consumer, req.Schema, req.Rank, req.Resume = l.id, l.batches.Schema(), l.opts.Rank, l.opts.Resume
	f := &fetch[B]{Loader: l, request: req, deliver: deliver, pauses: backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(20*time.Millisecond),
		backoff.WithMaxInterval(min(l.timeout/16, 2*time.Second)),
		backoff.WithMaxElapsedTime(0),
	)}
	if err := f.retry(ctx); err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return fmt.Errorf("remote: %s: %w", l.address, err)
	}
	return nil
}

func (f *fetch[B]) retry(ctx context.Context) error {
	for {
		f.heard = time.Now()
		err := f.attempt(ctx)
		if err == nil || ctx.Err() != nil || permanent(err) {
			return err
		}
		if f.deadline.IsZero() {
			f.deadline = f.heard.Add(f.timeout)
		}
		f.logger.WarnContext(ctx, "connection failed", "address", f.address, "error", err)
		select {
		case <-time.After(min(f.pauses.NextBackOff(), time.Until(f.deadline))):
		case <-ctx.Done():
			return ctx.Err()
		}
		if time.Until(f.deadline) <= 0 {
			return fmt.Errorf("%w after %v: %w", ErrUnreachable, f.timeout, err)
		}
	}
}

// permanent reports whether another connection would fail in the same way.
func permanent(err error) bool {
	_, refused := errors.AsType[serverError](err)
	_, address := errors.AsType[*net.AddrError](err)
	header, ok := errors.AsType[tls.RecordHeaderError](err)
	notTLS := ok && header.Conn != nil // which is set for a connection's first bytes only
	return refused || address || notTLS || errors.Is(err, ErrWrongSecret) || malformed(err)
}

func malformed(err error) bool {
	for _, cause := range []error{frame.ErrDamaged, frame.ErrNewer, frame.ErrTooLarge, codec.ErrMalformed, codec.ErrTooDeep, flat.ErrTooLarge} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// attempt asks for what follows the last batch delivered.
func (f *fetch[B]) attempt(ctx context.Context) error {
	if f.last.state != nil {
		var state ingest.State
		if err := state.UnmarshalBinary(f.last.state); err != nil {
			return fmt.Errorf("%w: %w", codec.ErrMalformed, err)
		}
		f.request.Resume = []ingest.State{state}
	}
	f.request.Serial = f.serial.Add(1)
	payload, err := f.codecs.request.Marshal(f.request)
	if err != nil {
		return err
	}

	by := time.Now().Add(f.silence())
	if !f.deadline.IsZero() && f.deadline.Before(by) {
		by = f.deadline
	}
	dialling, cancel := context.WithDeadline(ctx, by)
	defer cancel()
	conn, err := f.opts.Dial(dialling, f.address)
	if err != nil {
		return err
	}
	l, err := f.open(ctx, conn, by)
	if err != nil {
		return err
	}
	defer l.close()
	if err := l.send(kindRequest, payload); err != nil {
		return err
	}

	for earlier := f.last.work; !f.last.end && ctx.Err() == nil; {
		a, err := f.read(l)
		if errors.Is(err, frame.ErrTooLarge) || errors.Is(err, flat.ErrTooLarge) {
			err = fmt.Errorf("%w (Options.MaxBatch is %d bytes)", err, f.limit)
		}
		if err != nil {
			f.heard = l.socket.asked
			return err
		}
		a.work = earlier.plus(a.work)
		f.last, f.deadline = a, time.Time{}
		f.pauses.Reset()
		f.deliver(a)
	}
	return ctx.Err()
}

func (f *fetch[B]) read(l *link) (a arrival[B], err error) {
	kind, payload, err := l.receive()
	switch {
	case err != nil:
		return a, err
	case kind == kindFailure:
		failure, err := f.failure.Unmarshal(payload)
		if err == nil {
			err = serverError{failure}
		}
		return a, err
	case kind != kindBatch && kind != kindEnd:
		return a, unexpected(kind)
	}
	var r reply
	head, err := f.reply.Decode(payload, &r)
	a = arrival[B]{state: r.State, work: r.Work, end: kind == kindEnd, batches: r.Batches}
	if err != nil || a.end {
		return a, err
	}

	var memory *flat.Memory
	select {
	case memory = <-f.spare:
	default:
		memory = new(flat.Memory)
	}
	data, bodies, err := f.batches.Join(head, memory, f.limit-int64(len(payload)))
	for i := 0; err == nil && i < len(bodies); i++ {
		_, err = io.ReadFull(l.tls, bodies[i])
	}
	spare := f.spare
	a.batch = ingest.NewBatch(data, r.Len, func() {
		select {
		case spare <- memory:
		default:
		}
	})
	if err != nil {
		a.batch.Release()
	}
	return a, err
}
