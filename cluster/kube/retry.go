package kube

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	// patience is how long the API server may be away or busy. One that has never answered gets firstPatience, for its
	// address is more likely to be wrong.
	patience      = 10 * time.Minute
	firstPatience = 3 * time.Second
	// settling is how long the server is given after it was away. At first it refuses everybody, and watches lag.
	settling = 15 * time.Second
)

// A server is what the requests of a backend have learnt of the API server's health.
type server struct {
	logger   *slog.Logger
	answered atomic.Bool
	away     atomic.Pointer[time.Time] // when it was last found to be
}

// settled reports whether the server has been there for a while.
func (s *server) settled() bool {
	away := s.away.Load()
	return away == nil || time.Since(*away) > settling
}

// retry makes a request, again and again while the server is restarting or busy.
func (s *server) retry(ctx context.Context, request func() error) error {
	began := time.Now()
	policy := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(200*time.Millisecond), backoff.WithMaxInterval(3*time.Second), backoff.WithMaxElapsedTime(patience))
	return backoff.RetryNotify(func() error {
		err := request()
		if err == nil {
			s.answered.Store(true)
		}
		if err == nil || s.worthRetrying(err, time.Since(began)) {
			return err
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(policy, ctx), func(err error, _ time.Duration) {
		s.logger.WarnContext(ctx, "a request to the API server failed, and will be repeated", "error", err)
	})
}

func (s *server) worthRetrying(err error, waited time.Duration) bool {
	switch {
	case errors.Is(err, context.Canceled):
		return false
	case unreachable(err):
		s.away.Store(new(time.Now()))
		return s.answered.Load() || waited < firstPatience
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return !s.settled()
	}
	return busy(err) && !outrun(err)
}

func unreachable(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return network || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) || utilnet.IsTimeout(err) ||
		apierrors.IsServiceUnavailable(err)
}

func busy(err error) bool {
	return apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsInternalError(err) || apierrors.IsConflict(err)
}

// outrun reports whether a request named a version that the server has not reached, as after its data was restored.
func outrun(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}
