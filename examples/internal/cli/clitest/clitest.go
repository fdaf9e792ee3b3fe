// Package clitest runs an example in a test.
package clitest

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/millrace/millrace/examples/internal/cli"
)

// JSON runs p with -json, demands an exit status, and returns what p printed.
func JSON[T any](t *testing.T, p cli.Program, status int, args ...string) (out T) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if got := p.Exec(t.Context(), append(args, "-json"), &stdout, &stderr); got != status {
		t.Fatalf("%q: exit status %d, want %d: %s", args, got, status, &stderr)
	}
	if err := json.Unmarshal(stdout.Bytes(), &out); err != nil {
		t.Fatalf("%q printed %q: %v", args, &stdout, err)
	}
	return out
}
