package merge_test

import (
	"context"
	"errors"
	"flag"
	"iter"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/merge"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimDir); dir != "" {
		os.Exit(victim(dir))
	}
	_ = flag.Set("rapid.seed", "1") // unless the command line gives another
	goleak.VerifyTestMain(m)
}

var errBoom = errors.New("boom")

func add[T int | float64 | string](a, b T) (T, error) { return a + b, nil } //nolint:unparam // It is a combine function.

func same[T any](_ context.Context, v T) (T, error) { return v, nil }

// bracket is not associative: its result spells out the tree.
func bracket(a, b string) (string, error) { return "(" + a + " " + b + ")", nil }

func collect[T any](seq iter.Seq2[T, error]) (values []T, err error) {
	for v, err := range seq {
		if err != nil {
			return values, err
		}
		values = append(values, v)
	}
	return values, nil
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func asPartial(t failer, err error) *merge.PartialError {
	t.Helper()
	partial, ok := errors.AsType[*merge.PartialError](err)
	if !ok {
		t.Fatalf("got %v, want a PartialError", err)
	}
	return partial
}
