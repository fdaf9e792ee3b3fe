//go:build engines

// Package enginetest is what the tests on real engines share. They carry the build tag "engines", and .ci/engines
// runs them.
package enginetest

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience bounds each wait. It is there to name a test that hangs, and is far above what a slow machine needs.
const Patience = 10 * time.Minute

// Need skips the test unless the engine, "slurm" or "kube", is up.
func Need(tb testing.TB, engine string) {
	tb.Helper()
	if !slices.Contains(strings.Split(os.Getenv("MILLRACE_ENGINES"), ","), engine) {
		tb.Skipf("%s is not up: run this test through .ci/engines", engine)
	}
}

// Dir returns a new, empty directory that every node and pod can reach. It goes when the engines do.
func Dir(tb testing.TB) string {
	tb.Helper()
	dir, err := os.MkdirTemp(os.Getenv("MILLRACE_SHARED"), "test") //nolint:usetesting // pods cannot reach tb.TempDir
	if err != nil {
		tb.Fatal(err)
	}
	return dir
}

// Example returns a command that runs one of the examples, with its standard error in the test's log. The script
// builds those that a test names, so the name must be written out in the call.
func Example(tb testing.TB, name string, args ...string) *exec.Cmd {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), filepath.Join(os.Getenv("MILLRACE_EXAMPLES"), name), args...)
	cmd.Stderr, cmd.WaitDelay = tb.Output(), time.Second
	return cmd
}

// Output runs a command that must succeed, and returns its standard output without the space around it.
func Output(tb testing.TB, cmd *exec.Cmd) string {
	tb.Helper()
	if cmd.Stderr == nil {
		cmd.Stderr = tb.Output()
	}
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(bytes.TrimSpace(out))
}

// JSON runs a command that must succeed, and decodes its standard output.
func JSON[T any](tb testing.TB, cmd *exec.Cmd) (value T) {
	tb.Helper()
	out := Output(tb, cmd)
	if err := json.Unmarshal([]byte(out), &value); err != nil {
		tb.Fatalf("%v printed %q: %v", cmd, out, err)
	}
	return value
}

// Await waits for something of which an engine sends no word.
func Await(tb testing.TB, what string, happened func() bool) {
	tb.Helper()
	for began := time.Now(); !happened(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > Patience {
			tb.Fatalf("waited in vain for %s", what)
		}
	}
}
