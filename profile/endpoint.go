package profile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	pprof "github.com/google/pprof/profile"
)

// EndpointOptions adjusts an [Endpoint].
type EndpointOptions struct {
	// Profile is one of cpu (the default), heap, allocs, mutex, block and goroutine.
	Profile string
	// Client makes the requests. The default is [http.DefaultClient].
	Client *http.Client
}

// Endpoint records another Go program through its net/http/pprof handlers, at a
// URL such as "http://db-3:6060/debug/pprof". Its kind is that of the local
// recorder of the same profile. Give each such program a worker number, and
// start its agent in the driver.
//
// The handlers take a CPU profile only for a time fixed in advance, so Endpoint
// asks for one second after another: a few milliseconds between them go
// unrecorded, and stopping takes up to a second. Mutex and block profiles are
// empty unless the program has turned them on.
func Endpoint(address string, opts EndpointOptions) (Recorder, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("profile: an endpoint is a URL such as http://host:6060/debug/pprof")
	}
	if base.Path == "" || base.Path == "/" {
		base.Path = "/debug/pprof"
	}
	e := &endpoint{base: base, client: cmp.Or(opts.Client, http.DefaultClient)}
	switch name := cmp.Or(opts.Profile, "cpu"); name {
	case "cpu":
		return e, nil
	case "heap", "allocs":
		return &snapshotter{name: name, take: func(ctx context.Context) ([]byte, error) {
			data, err := e.get(ctx, "heap", "gc=1") // only this handler will collect first
			if err != nil || name == "heap" {
				return data, err
			}
			return e.get(ctx, name, "")
		}}, nil
	case "mutex", "block", "goroutine":
		return &snapshotter{name: name, take: func(ctx context.Context) ([]byte, error) { return e.get(ctx, name, "") }}, nil
	default:
		return nil, fmt.Errorf("profile: an endpoint has no profile %q: choose cpu, heap, allocs, mutex, block or goroutine", name)
	}
}

const (
	// maxResponse is far above any profile of one second or one moment.
	maxResponse = 256 << 20
	// refusalTime is how long a request must go unrefused to count as recording,
	// since the handler says nothing until it has finished.
	refusalTime = 100 * time.Millisecond
)

// An endpoint is the recorder of a remote CPU profile, and the client of the others.
type endpoint struct {
	base   *url.URL
	client *http.Client
}

func (e *endpoint) get(ctx context.Context, name, query string) ([]byte, error) {
	target := e.base.JoinPath(name)
	target.RawQuery = query
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponse+1))
	switch {
	case err != nil:
	case len(body) > maxResponse:
		err = fmt.Errorf("the answer is over %d bytes", maxResponse)
	case response.StatusCode == http.StatusOK:
		return body, nil
	case bytes.Contains(body, []byte("already in use")):
		err = fmt.Errorf("its CPU profiler is %w", ErrBusy)
	default:
		err = fmt.Errorf("%s: %.200q", response.Status, bytes.TrimSpace(body))
	}
	return nil, fmt.Errorf("%s: %w", target.Redacted(), err)
}

func (e *endpoint) Kind() string { return CPU().Kind() }

func (e *endpoint) Start(ctx context.Context, w io.Writer) (func(context.Context) error, error) {
	var (
		enough   atomic.Bool
		sum      *pprof.Profile
		failure  error
		done     = make(chan struct{})
		accepted = make(chan struct{})
	)
	requests, abort := context.WithCancel(context.WithoutCancel(ctx))
	sent := sync.OnceFunc(func() { time.AfterFunc(refusalTime, func() { close(accepted) }) })
	requests = httptrace.WithClientTrace(requests, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { sent() }})
	go func() {
		defer close(done)
		for failure == nil && !enough.Load() {
			sum, failure = e.addSecond(requests, sum)
			sent() // a transport need not trace
		}
	}()
	// wait ends the requests when ctx does.
	wait := func(ctx context.Context) {
		defer abort()
		defer context.AfterFunc(ctx, abort)()
		<-done
	}

	select {
	case <-accepted:
	case <-done:
		if sum == nil {
			abort()
			return nil, failure
		}
	case <-ctx.Done():
		wait(ctx)
		return nil, context.Cause(ctx)
	}
	return func(ctx context.Context) error {
		enough.Store(true)
		if wait(ctx); sum == nil {
			return failure
		}
		if err := sum.Write(w); err != nil || failure == nil {
			return err
		}
		return fmt.Errorf("%w: %w", ErrCutShort, failure)
	}, nil
}

// addSecond returns sum, which may be nil, with one more second of CPU profile if it can be had.
func (e *endpoint) addSecond(ctx context.Context, sum *pprof.Profile) (*pprof.Profile, error) {
	data, err := e.get(ctx, "profile", "seconds=1")
	if err != nil {
		return sum, err
	}
	second, err := pprof.ParseData(data)
	if err == nil && sum != nil {
		second, err = pprof.Merge([]*pprof.Profile{sum, second})
	}
	if err != nil {
		return sum, err
	}
	return second, nil
}
