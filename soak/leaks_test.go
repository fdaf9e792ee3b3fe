package soak_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/soak"
)

func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
}

func waitForCancel(ctx context.Context) { <-ctx.Done() }

func TestLeaksInGoAreCaughtAndNamed(t *testing.T) {
	needLinux(t)
	var (
		dir    string
		memory hoard
		files  []*os.File
		cmds   []*exec.Cmd
	)
	open := func(name string) *os.File {
		files = append(files, must(os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_WRONLY, 0o600)))
		return files[len(files)-1]
	}
	start := func(ctx context.Context, args ...string) error {
		cmds = append(cmds, exec.CommandContext(ctx, args[0], args[1:]...))
		return cmds[len(cmds)-1].Start()
	}
	for name, c := range map[string]struct {
		series, cause string
		each          float64
		leak          func(ctx context.Context, i int) error
	}{
		"heap":       {"heap", "hoard).keep (main_test.go:", mib, func(context.Context, int) error { memory.keep(mib); return nil }},
		"goroutine":  {"goroutines", "waitForCancel (leaks_test.go:", 1, func(ctx context.Context, _ int) error { go waitForCancel(ctx); return nil }},
		"descriptor": {"descriptors", "index.db", 1, func(context.Context, int) error { open("index.db"); return nil }},
		"log file": {"dir_bytes:spill", "worker.log", 10_000, func(_ context.Context, i int) error {
			return os.WriteFile(filepath.Join(dir, "worker.log"), make([]byte, 10_000*(i+1)), 0o600)
		}},
		"temporary files": {"dir_files:spill", "part-*.tmp", 1, func(context.Context, int) error {
			return must(os.CreateTemp(dir, "part-*.tmp")).Close()
		}},
		"deleted file": {"deleted_bytes", "rotated.log", 10_000, func(context.Context, int) error {
			f := open("rotated.log")
			return errors.Join(os.Remove(f.Name()), f.Truncate(10_000))
		}},
		"child process": {"processes", "sleep", 1, func(ctx context.Context, _ int) error { return start(ctx, "sleep", "600") }},
		"zombie":        {"processes", "true (ended, never waited for)", 1, func(ctx context.Context, _ int) error { return start(ctx, "true") }},
	} {
		t.Run(name, func(t *testing.T) {
			dir = filepath.Join(t.TempDir(), "spill")
			check(t, os.Mkdir(dir, 0o700))
			report, err := soak.Run(t.Context(), c.leak, soak.Options{Iterations: 40, Dirs: []string{dir}})
			for _, f := range files {
				check(t, f.Close())
			}
			for _, cmd := range cmds {
				_ = cmd.Wait() // the end of the run killed it
			}
			memory, files, cmds = nil, nil, nil

			s := wantSeries(t, report, c.series, soak.Growing)
			wantCause(t, s, c.cause)
			if rate := s.Finding.Trend.PerIteration.Value; !errors.Is(err, soak.ErrFailed) || rate < 0.7*c.each || rate > 1.3*c.each {
				t.Errorf("%v an iteration, want %v; error %v", rate, c.each, err)
			}
		})
	}
}

func TestLeaksInPythonAreCaughtAndNamed(t *testing.T) {
	needLinux(t)
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip(err)
	}
	for kind, want := range map[string][2]string{
		"heap": {"rss", "leaky.py"}, "thread": {"threads", "leaky.py"}, "socket": {"descriptors", "socket"},
		"log": {"dir_bytes:logs", "server.log"}, "child": {"processes", "cat"}, "none": {}, "passing children": {},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(t.TempDir(), "logs")
			check(t, os.Mkdir(dir, 0o700))
			python := exec.Command("python3", "testdata/leaky.py", kind, dir)
			python.Stderr = t.Output()
			stdin, stdout := must(python.StdinPipe()), must(python.StdoutPipe())
			check(t, python.Start())
			defer func() { check(t, errors.Join(stdin.Close(), python.Wait())) }()
			done := bufio.NewReader(stdout)
			must(done.ReadString('\n'))

			// A fake clock stands still while the process leaks and is measured, however slow the machine.
			synctest.Test(t, func(t *testing.T) {
				report, err := soak.Watch(t.Context(), python.Process.Pid, soak.Options{
					Duration: 40 * time.Second, Every: time.Second, Dirs: []string{dir},
					Progress: func(soak.Progress) {
						must(fmt.Fprintln(stdin))
						must(done.ReadString('\n'))
					},
				})
				if want[0] == "" {
					check(t, err)
					return
				}
				wantCause(t, wantSeries(t, report, want[0], soak.Growing), want[1])
			})
		})
	}
}

func TestACleanServerPassesBesideTheSamplersOwnJournal(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, make([]int, 1000)) }))
	defer server.Close()
	dir := t.TempDir()
	report, err := soak.Run(t.Context(), func(context.Context, int) error {
		response, err := server.Client().Get(server.URL)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		return err
	}, soak.Options{Iterations: 100, Dirs: []string{dir}, JournalDir: dir, Skip: []string{"iteration_time"}})
	if err != nil {
		t.Fatal(report)
	}
	for _, name := range []string{"dir_bytes:", "dir_files:"} {
		if s := wantSeries(t, report, name+filepath.Base(dir), soak.Stable); s.Finding.Trend.End != 0 {
			t.Errorf("%s counts the journal: %s", s.Name, s.Finding.Reason)
		}
	}
	wantSeries(t, report, "working_set", "")
	wantSeries(t, report, "disk_free:"+filepath.Base(dir), "")
}

func TestWhatAPoolHoldsBetweenIterationsIsNotLive(t *testing.T) {
	const size = 32 * mib
	var pool sync.Pool
	report, _ := soak.Run(t.Context(), func(context.Context, int) error {
		pool.Put(new([size]byte))
		return nil
	}, soak.Options{Iterations: 5, Every: time.Hour})
	heap := wantSeries(t, report, "heap", soak.Inconclusive).Points
	if len(heap) != 6 || slices.ContainsFunc(heap, func(p soak.Point) bool { return p.Value > heap[0].Value+size/2 }) {
		t.Errorf("the heap is %v", heap)
	}
}

func TestAMisspeltFolderDoesNotPass(t *testing.T) {
	_, err := soak.Run(t.Context(), func(context.Context, int) error { return nil },
		soak.Options{Iterations: 30, OnlyProbes: true, Dirs: []string{filepath.Join(t.TempDir(), "spil")}})
	wantText(t, err, "dir_bytes:spil was never measured", "no such file")
}

func TestGPUMemoryComesFromNvidiaSMI(t *testing.T) {
	needLinux(t)
	dir := t.TempDir()
	used := filepath.Join(dir, "used")
	const smi = `#!/bin/sh
read -r used <"${0%/*}/used"
case "$*" in
"--query-compute-apps=pid,used_memory --format=csv,noheader,nounits") printf '1, 9000\n%s, [N/A]\n%s, %s\n' $PPID $PPID "$used" ;;
"--query-gpu=index,memory.free --format=csv,noheader,nounits") printf '0, 80000\n1, %s\n' $((70000 - used)) ;;
*) exit 2 ;;
esac
`
	check(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(smi), 0o700))
	t.Setenv("PATH", dir)
	use := func(_ context.Context, i int) error {
		return errors.Join(os.WriteFile(used+".new", fmt.Appendln(nil, 1000+100*i), 0o600), os.Rename(used+".new", used))
	}
	check(t, use(t.Context(), 0))
	report, _ := soak.Run(t.Context(), use, soak.Options{Iterations: 30, Skip: []string{"heap"}})
	s := wantSeries(t, report, "gpu_memory", soak.Growing)
	wantCause(t, s, fmt.Sprint("pid ", os.Getpid()))
	if free := wantSeries(t, report, "gpu_free", ""); s.Points[0].Value != 1000*mib || free.Points[0].Value != 69_000*mib || s.Finding.TimeLeft == 0 {
		t.Errorf("from %v used and %v free: %s", s.Points[0], free.Points[0], report)
	}
	wantSeries(t, report, "processes", soak.Stable)
}
