package cluster_test

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
)

func sh(script string, args ...string) cluster.Command {
	return cluster.Command{Args: append([]string{"sh", "-c", script, "sh"}, args...)}
}

func TestCommandsAreRetriedAndTheirFailuresExplained(t *testing.T) {
	stateful := sh(`echo $MILLRACE_ATTEMPT >> "$MILLRACE_STATE/n"; [ $MILLRACE_ATTEMPT = 2 ] && cat "$MILLRACE_STATE/n"`)
	stateful.State = true
	elsewhere := sh(`printf '%s|%s|%s|%s' "$1" "$A" "$B" "$PWD"`, "$(false) *")
	elsewhere.Env, elsewhere.Dir = []string{"A=a b"}, "/"
	job := submit(t, machine(), shell, []cluster.Command{
		stateful, elsewhere, sh("sleep 600 & echo left a child"),
		sh("echo noise >&2; echo no such table >&2; exit 3"),
		{Args: []string{"no-such-program"}},
		{},
	}, cluster.Options{OnError: cluster.Keep, Env: []string{"B=b"}, Retry: cluster.Retry{Failures: 1, Backoff: time.Millisecond}})
	want := []string{
		"1\n2\n", "$(false) *|a b|b|/", "left a child\n",
		`(attempt 2): sh: exit status 3: "no such table"`, "(attempt 1): no-such-program", "(attempt 1): the command has no program",
	}
	for r, err := range job.Unordered(t.Context()) {
		if r.Index >= 3 {
			wantError(t, err, nil, want[r.Index])
		} else if err != nil || string(r.Value) != want[r.Index] {
			t.Errorf("command %d printed %q, error %v", r.Index, r.Value, err)
		}
	}
	_, err := cluster.Exec(t.Context(), sh("true"))
	wantError(t, err, nil, "context of a task")
}

// A stalledWriter lets the command go on at its first write, and is then held up as a suspended worker is.
type stalledWriter struct {
	text, signal string
}

func (w *stalledWriter) Write(p []byte) (int, error) {
	if w.text == "" {
		if err := os.WriteFile(w.signal, nil, 0o600); err != nil {
			return 0, err
		}
		time.Sleep(3 * time.Second)
	}
	w.text += string(p)
	return len(p), nil
}

func TestAWorkerThatIsHeldUpLosesNoOutput(t *testing.T) {
	t.Parallel()
	w := &stalledWriter{signal: filepath.Join(t.TempDir(), "go on")}
	err := cluster.RunCommand(t.Context(), sh(`echo first; until [ -e "$1" ]; do sleep 0.01; done; echo last`, w.signal), w)
	if err != nil || w.text != "first\nlast\n" {
		t.Errorf("got %q, error %v", w.text, err)
	}
}

func TestACommandServesUntilItIsSentSIGTERM(t *testing.T) {
	// The test listens in the command's place, since a shell cannot.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	dir := t.TempDir()
	server := sh(`trap 'touch "$1/stopped"; exit' TERM; touch "$1/started"; while :; do sleep 0.1; done`, dir)
	server.Port = listener.Addr().(*net.TCPAddr).Port
	g := submitGroup(t, machine(), []cluster.Role{{Name: "server", Count: 1, Server: true, Run: shell.With(server)}}, cluster.Options{})
	if peers, err := g.Ready(t.Context()); err != nil || peers[0].Address != "127.0.0.1:"+strconv.Itoa(server.Port) {
		t.Fatalf("got %v, %v", peers, err)
	}
	for _, err := os.Stat(filepath.Join(dir, "started")); err != nil; _, err = os.Stat(filepath.Join(dir, "started")) {
		must(t, sleep(t.Context(), 10*time.Millisecond))
	}
	err = g.Stop(t.Context())
	_, errStopped := os.Stat(filepath.Join(dir, "stopped"))
	must(t, errors.Join(err, errStopped))
}
