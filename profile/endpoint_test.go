package profile_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	httppprof "net/http/pprof"
	runtimepprof "runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
)

// serve returns a recorder of this process, through the real handlers, which
// answer limit requests and then fail.
func serve(t *testing.T, name string, limit int64) profile.Recorder {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", httppprof.Index)
	mux.HandleFunc("/debug/pprof/profile", httppprof.Profile)
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) > limit {
			http.Error(w, "going down", http.StatusServiceUnavailable)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	r, err := profile.Endpoint(strings.Replace(server.URL, "://", "://user:hunter2@", 1), profile.EndpointOptions{Profile: name, Client: server.Client()})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestEndpointRecordsAnotherProgram(t *testing.T) {
	defer func() { kept = nil }()
	seesOnlyItsOwn(t, serve(t, "", 99), int64(30*time.Millisecond), burn)
	seesOnlyItsOwn(t, serve(t, "heap", 99), 16<<20, keep)
	seesOnlyItsOwn(t, serve(t, "allocs", 99), 16<<20, keep)
	profiletest.TestRecorder(t, serve(t, "goroutine", 99), func(int) {})
}

func TestEndpointThatFailsIsNamedWithoutItsPassword(t *testing.T) {
	_, err := profile.Record(t.Context(), profiletest.NewDir(), "q", nothing, serve(t, "heap", 0))
	if err == nil || !strings.Contains(err.Error(), `/debug/pprof/heap?gc=1: 503 Service Unavailable: "going down"`) || strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
	for _, bad := range [][2]string{{"db-3:6060", ""}, {"http://db-3:6060", "trace"}} {
		if _, err := profile.Endpoint(bad[0], profile.EndpointOptions{Profile: bad[1]}); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

// failingAfterOne passes on one request, and closes failed at the next.
type failingAfterOne struct {
	http.RoundTripper
	requests int
	failed   chan struct{}
}

func (f *failingAfterOne) RoundTrip(r *http.Request) (*http.Response, error) {
	if f.requests++; f.requests > 1 {
		defer close(f.failed)
		return nil, errBoom
	}
	return f.RoundTripper.RoundTrip(r)
}

func TestEndpointThatGoesAwayKeepsItsFirstSeconds(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(httppprof.Profile))
	defer server.Close()
	transport := &failingAfterOne{RoundTripper: server.Client().Transport, failed: make(chan struct{})}
	r, err := profile.Endpoint(server.URL, profile.EndpointOptions{Client: &http.Client{Transport: transport}})
	if err != nil {
		t.Fatal(err)
	}
	c, err := profile.Record(t.Context(), profiletest.NewDir(), "q", func(context.Context) error { <-transport.failed; return nil }, r)
	if !errors.Is(err, profile.ErrCutShort) || !errors.Is(err, errBoom) || len(c.Files) != 1 {
		t.Error(err)
	}
}

func TestEndpointThatIsProfilingIsBusy(t *testing.T) {
	if err := runtimepprof.StartCPUProfile(io.Discard); err != nil {
		t.Skip("the test binary is profiling:", err)
	}
	defer runtimepprof.StopCPUProfile()
	if _, err := profile.Record(t.Context(), profiletest.NewDir(), "q", nothing, serve(t, "cpu", 99)); !errors.Is(err, profile.ErrBusy) {
		t.Error(err)
	}
}
