package blobfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/cenkalti/backoff/v4"
	"gocloud.dev/gcerrors"
)

// retry calls request until it succeeds, fails for a reason that will not pass, or has failed Attempts times in a row
// without progress. A request calls progress as bytes arrive, which also puts off its timeout.
func (s *store) retry(ctx context.Context, key string, request func(ctx context.Context, progress func()) error) error {
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(10*time.Second), backoff.WithMaxElapsedTime(0))
	failures := 0
	attempt := func() error {
		progressed, err := s.attempt(ctx, request)
		if err == nil {
			return nil
		}
		if err := lasting(err); err != nil {
			return backoff.Permanent(err)
		}
		if progressed {
			failures = 0
			waits.Reset()
		} else if failures++; failures >= s.opts.Attempts && ctx.Err() == nil {
			return backoff.Permanent(fmt.Errorf("gave up after %d attempts: %w", failures, err))
		}
		return err
	}
	return backoff.RetryNotify(attempt, backoff.WithContext(waits, ctx), func(err error, wait time.Duration) {
		s.opts.Logger.WarnContext(ctx, "blobfs: retrying", "key", key, "wait", wait, "error", err)
	})
}

func (s *store) attempt(ctx context.Context, request func(context.Context, func()) error) (progressed bool, err error) {
	watched, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(s.opts.Timeout, cancel)
	defer watchdog.Stop()
	err = request(watched, func() {
		progressed = true
		watchdog.Reset(s.opts.Timeout)
	})
	if err != nil && watched.Err() != nil && ctx.Err() == nil {
		// The request's own error says "canceled", which a caller would take for its own doing.
		err = fmt.Errorf("no answer for %v", s.opts.Timeout)
	}
	return progressed, err
}

// lasting returns err, in the terms of package fs where it has them, if another attempt would fail in the same way;
// otherwise nil.
func lasting(err error) error {
	if errors.Is(err, errReplaced) {
		return err
	}
	switch gcerrors.Code(err) {
	case gcerrors.NotFound:
		return fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	case gcerrors.PermissionDenied:
		return fmt.Errorf("%w: %w", fs.ErrPermission, err)
	case gcerrors.InvalidArgument, gcerrors.FailedPrecondition, gcerrors.Unimplemented:
		return err
	default:
		return nil
	}
}
