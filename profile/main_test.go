package profile_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/profile"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(childRole); role != "" {
		os.Exit(child(role, os.Args[1:]))
	}
	goleak.VerifyTestMain(m)
}

var errBoom = errors.New("boom")

func nothing(context.Context) error { return nil }

func open(tb testing.TB, dir profile.Dir, opts profile.Options) *profile.Session {
	tb.Helper()
	session, err := profile.Open(tb.Context(), dir, opts)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = session.Close() })
	return session
}

func start(tb testing.TB, dir profile.Dir, worker int, recorders ...profile.Recorder) *profile.Agent {
	tb.Helper()
	agent, err := profile.Start(tb.Context(), dir, worker, recorders...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = agent.Close() })
	return agent
}

func summarise(t *testing.T, c *profile.Capture, kind string) *profile.Summary {
	t.Helper()
	s, err := c.Summary(kind)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// cumulative returns the value under a function of this package.
func cumulative(s *profile.Summary, function string) int64 {
	i := slices.IndexFunc(s.Functions, func(f profile.Function) bool {
		return f.Name == "github.com/millrace/millrace/profile_test."+function
	})
	if i < 0 {
		return 0
	}
	return s.Functions[i].Cumulative
}

func workersOf(c *profile.Capture) (workers []int) {
	for _, f := range c.Files {
		workers = append(workers, f.Worker)
	}
	return workers
}
