package slurm_test

import (
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/slurm"
)

func anything(cluster.Status) bool { return true }

// captured returns the rows of the job of that name in testdata, as if they were the first submission of l.
func captured(t *testing.T, name string, l cluster.Launch) (rows string) {
	t.Helper()
	for line := range strings.Lines(read(t, "testdata", "squeue.txt")) {
		if f := strings.Split(line, "|"); f[0] == name+".1.0" {
			if f[0], f[1] = l.Job.ID+".1.0", "101"; f[2] != "N/A" {
				f[2] = "101"
			}
			rows += strings.Join(f, "|")
		}
	}
	return rows
}

func describe(s cluster.Status) string {
	return fmt.Sprintf("%v on %q, code %d, %d restarts: %s", s.State, s.Node, s.ExitCode, s.Restarts, s.Reason)
}

func TestSlurmsStatesAreTranslated(t *testing.T) {
	for name, want := range map[string]string{
		"running":   `running on "head", code 0, 0 restarts: `,
		"done":      `done on "head", code 0, 0 restarts: `,
		"exit":      `failed on "head", code 7, 0 restarts: exit status 7`,
		"crash":     `failed on "n1", code 139, 0 restarts: exit status 139`,
		"killed":    `lost on "n1", code 137, 0 restarts: exit status 137`,
		"memory":    `out of memory on "head", code 137, 0 restarts: OUT_OF_MEMORY`,
		"cancelled": `lost on "n1", code 143, 0 restarts: CANCELLED`,
		"nodefail":  `lost on "s5", code 143, 0 restarts: NODE_FAIL NodeDown`,
		"preempted": `preempted on "s1", code 143, 0 restarts: PREEMPTED`,
		"timeout":   `preempted on "n2", code 143, 0 restarts: TIMEOUT TimeLimit`,
		"requeued":  `pending on "", code 0, 1 restarts: Resources`,
		"suspended": `pending on "", code 0, 0 restarts: SUSPENDED`,
		"drained":   `pending on "", code 0, 0 restarts: ReqNodeNotAvail, UnavailableNodes:s3`,
		"overlong":  `rejected on "", code 0, 0 restarts: Slurm will never start it: PartitionTimeLimit`,
		"unlisted":  `lost on "", code 0, 0 restarts: Slurm no longer knows the job`,
	} {
		t.Run(name, func(t *testing.T) {
			f, l := newFake(t), launch(t.TempDir(), "true", workers(1))
			b := f.backend(slurm.Options{})
			start(t, b, l)
			f.set("squeue.out", read(t, "testdata", "squeue.txt")+captured(t, name, l))
			s := watch(t, b, l, anything)[0]
			if describe(s) != want || s.Submitted.IsZero() != (name == "unlisted") || s.Finished.IsZero() != (!s.State.Ended() || s.Node == "") {
				t.Errorf("got %s, want %s: %#v", describe(s), want, s)
			}
			if cancelled := len(f.calls("scancel")) > 0; cancelled != (name == "overlong") {
				t.Errorf("scancel was called with %q", f.calls("scancel"))
			}
		})
	}
}

func TestAJobMayYetStartInAnotherOfItsPartitions(t *testing.T) {
	f, l := newFake(t), launch(t.TempDir(), "true", workers(1))
	b := f.backend(slurm.Options{})
	start(t, b, l)
	f.set("squeue.out", strings.Replace(captured(t, "overlong", l), "|short|", "|short,low|", 1))
	wantStates(t, watch(t, b, l, anything), "pending")
}

// onLog calls a function for each record.
type onLog func()

func (f onLog) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestWatchRidesOutAControllerThatIsAway(t *testing.T) {
	f, l := newFake(t), launch(t.TempDir(), "true", workers(1))
	start(t, f.backend(slurm.Options{}), l)
	f.set("squeue.out", captured(t, "done", l))
	f.set("squeue.err", "slurm_load_jobs error: Unable to contact slurm controller (connect failure)\n")
	warnings := 0
	logger := slog.New(slog.NewTextHandler(onLog(func() {
		if warnings++; warnings == 3 {
			_ = os.Remove(filepath.Join(f.dir, "squeue.err"))
		}
	}), nil))
	wantStates(t, watch(t, f.backend(slurm.Options{Logger: logger}), l, anything), "done")
}

func TestAllJobsShareEachQuery(t *testing.T) {
	f := newFake(t)
	synctest.Test(t, func(t *testing.T) { // whose clock stands still while a command runs
		b := slurm.New(slurm.Options{})
		var launches []cluster.Launch
		for range 20 {
			launches = append(launches, launch(t.TempDir(), "true", workers(6)))
			start(t, b, launches[len(launches)-1])
		}
		var watchers sync.WaitGroup
		for _, l := range launches {
			watchers.Go(func() { watch(t, b, l, anything) })
		}
		watchers.Wait()
	})
	if queries, looks := len(f.calls("squeue")), len(f.calls("sinfo")); queries > 2 || looks != 1 {
		t.Errorf("%d calls of squeue and %d of sinfo for 20 jobs", queries, looks)
	}
}

func TestACompletingJobHasNoVerdictYet(t *testing.T) {
	f, l := newFake(t), launch(t.TempDir(), "true", workers(2))
	b := f.backend(slurm.Options{})
	start(t, b, l)
	second := strings.Replace(captured(t, "running", l), "|N/A|0|", "|N/A|1|", 1)
	f.set("squeue.out", captured(t, "completing", l)+second)
	next, stop := iter.Pull2(b.Watch(t.Context(), l.Job))
	defer stop()
	if s, _, _ := next(); s.Index != 1 {
		t.Errorf("got %#v for a job that is completing", s)
	}
	f.set("squeue.out", captured(t, "requeued", l)+second)
	if s, _, _ := next(); s.Index != 0 || s.State != cluster.Pending || s.Restarts != 1 {
		t.Errorf("got %#v, want a restart", s)
	}
}

func TestStopAndRemoveCancelOnlyWhatIsTheirs(t *testing.T) {
	f, l := newFake(t), launch(t.TempDir(), "true", workers(8))
	b := f.backend(slurm.Options{})
	start(t, b, l)
	if err := b.Stop(t.Context(), l.Processes()[7]); err != nil {
		t.Fatal(err)
	}
	wantStates(t, watch(t, b, l, anything)[6:], "lost, stopped")
	f.set("squeue.out", read(t, "testdata", "squeue.txt")+captured(t, "running", l))
	if err := os.RemoveAll(l.Job.Dir); err != nil {
		t.Fatal(err)
	}
	if err := b.Remove(t.Context(), l.Job); err != nil {
		t.Fatal(err)
	}
	if got := f.calls("scancel"); !slices.Equal(got, []string{"--quiet 102_1", "--quiet 101"}) {
		t.Errorf("scancel was called with %q", got)
	}
}

func TestAGroupThatNeverStartedHasSrunsWords(t *testing.T) {
	f, l := newFake(t), launch(t.TempDir(), "true", role("a", 1, need{}), role("b", 2, need{CPU: 2}))
	b := f.backend(slurm.Options{})
	start(t, b, l)
	write(t, "srun: error: Unable to create step\n", l.Job.Dir, "slurm", "launch-1", "srun.log")
	f.set("squeue.out", captured(t, "group", l))
	for _, s := range watch(t, b, l, anything) {
		if want := `failed on "", code 1, 0 restarts: exit status 1: srun: error: Unable to create step`; describe(s) != want {
			t.Errorf("got %s, want %s", describe(s), want)
		}
	}
}

func version1(t *testing.T) cluster.Launch {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(read(t, dir, "links.txt")) {
		f := strings.Fields(line)
		if err := os.Symlink(f[1], filepath.Join(dir, "slurm", "launch-1", f[0])); err != nil {
			t.Fatal(err)
		}
	}
	return launch(dir, "true", role("head", 1, need{}), role("node", 2, need{}))
}

func TestAVersion1LedgerTellsWhatSlurmHasForgotten(t *testing.T) {
	var got []string
	for _, s := range watch(t, newFake(t).backend(slurm.Options{}), version1(t), anything) {
		got = append(got, describe(s))
	}
	want := []string{
		`done on "n2", code 0, 1 restarts: `,
		`stopped on "n3.example.org", code 0, 1 restarts: node 1 ended first`,
		`failed on "n3.example.org", code 3, 1 restarts: exit status 3: no such table`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestANewerOrDamagedLedgerIsRefused(t *testing.T) {
	for plan, want := range map[string]string{
		`{"version":2,"roles":{}}`: "plan.json: it has format version 2, and this program reads up to version 1",
		`{"version":1}`:            "plan.json: it is damaged",
		`{"vers`:                   "plan.json: unexpected end",
	} {
		l := version1(t)
		write(t, plan, l.Job.Dir, "slurm", "launch-1", "plan.json")
		for _, err := range newFake(t).backend(slurm.Options{}).Watch(t.Context(), l.Job) {
			wantError(t, err, want)
			break
		}
	}
}
