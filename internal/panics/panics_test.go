package panics_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/panics"
)

func explode(value any) error { panic(value) }

func TestPanicBecomesErrorWithItsStack(t *testing.T) {
	for _, value := range []any{"boom", io.EOF, nil} {
		err := panics.Call(func() error { return explode(value) })
		if _, ok := errors.AsType[*panics.Error](err); !ok || !strings.Contains(err.Error(), "panics_test.explode") {
			t.Errorf("panic(%v) gave %v", value, err)
		}
		if cause, ok := value.(error); ok && !errors.Is(err, cause) {
			t.Errorf("panic(%v) does not unwrap to its value", value)
		}
	}
}

func TestReturnedErrorPassesThrough(t *testing.T) {
	for _, want := range []error{nil, io.EOF} {
		if got := panics.Call(func() error { return want }); !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
