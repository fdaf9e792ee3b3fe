package profile_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/trace"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/profile"
)

const childRole = "MILLRACE_PROFILE_CHILD"

// child is a process that is a worker, or one that records a process with perf.
// It says when it has done its work, and lives until its input ends.
func child(role string, args []string) int {
	ctx := context.Background()
	n, _ := strconv.Atoi(args[1])
	linger := func(context.Context) error {
		fmt.Println("done")
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}
	var err error
	if role == "perf" {
		_, err = profile.Record(ctx, profile.Path(args[0]), "q", linger, profile.Perf(n, profile.PerfOptions{}))
	} else {
		var agent *profile.Agent
		if agent, err = profile.Start(ctx, profile.Path(args[0]), n, profile.CPU(), profile.Heap(), profile.Trace()); err == nil {
			_, err = agent.Await(ctx)
			trace.WithRegion(ctx, "burning", burn)
			err = errors.Join(err, linger(ctx), agent.Close())
		}
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

// spawn starts a child, and returns it with a function that waits for its work.
func spawn(t *testing.T, role, dir string, n int) (cmd *exec.Cmd, awaitWork func() error) {
	t.Helper()
	cmd = exec.CommandContext(t.Context(), os.Args[0], dir, strconv.Itoa(n))
	cmd.Env = append(os.Environ(), childRole+"="+role, "TMPDIR="+t.TempDir())
	_, err1 := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd, func() error {
		if line, _ := bufio.NewReader(out).ReadString('\n'); line != "done\n" {
			return errors.New("child: " + line)
		}
		return nil
	}
}

func TestRealWorkersOneOfWhichIsKilled(t *testing.T) {
	root := t.TempDir()
	victim, wait0 := spawn(t, "worker", root, 0)
	_, wait1 := spawn(t, "worker", root, 1)
	_, wait2 := spawn(t, "worker", root, 2)
	c, err := open(t, profile.Path(root), profile.Options{Workers: 3, Timeout: time.Minute}).Capture(t.Context(), "q", func(context.Context) error {
		if err := errors.Join(wait0(), wait1(), wait2(), victim.Process.Kill()); err != nil {
			return err
		}
		spawn(t, "worker", root, 0)
		return nil
	})
	if err == nil || err.Error() != `profile: capture "q": worker 0: lost during the capture: it restarted` || !slices.Equal(workersOf(c), []int{1, 1, 1, 2, 2, 2}) {
		t.Fatalf("got %v, %v", c.Files, err)
	}
	if partial, _ := filepath.Glob(filepath.Join(c.Dir(), "worker-0.*")); partial != nil {
		t.Errorf("the dead worker left %v", partial)
	}
	if cumulative(summarise(t, c, "cpu.pprof"), "burn") == 0 {
		t.Error("the merged profile lacks the work")
	}

	if testing.Short() {
		return // the go command builds these tools on first use
	}
	for want, args := range map[string][]string{
		"profile_test.burn": {"pprof", "-top", "-tagfocus=worker=^2$", "merged.cpu.pprof"},
		"Type: inuse_space": {"pprof", "-top", "-diff_base=worker-1.heap.pprof", "worker-2.heap.pprof"},
		"burning":           {"trace", "-d=parsed", "worker-1.trace"},
	} {
		cmd := exec.CommandContext(t.Context(), "go", append([]string{"tool"}, args...)...)
		cmd.Dir = c.Dir()
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("go tool %v: %v\n%.2000s", args, err, out)
		}
	}
}
