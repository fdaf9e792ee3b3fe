package soak_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/frame"
	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/soaktest"
)

func TestAKilledSoakStillReportsAndAFreshHeapHidesNothing(t *testing.T) {
	c := child{Iterations: 45, JournalDir: t.TempDir(), Bytes: mib / 2, KillAt: 40}
	wantText(t, c.command(t).Run(), "killed")
	report, err := soak.ReadJournal(c.JournalDir)
	check(t, err)
	wantCause(t, wantSeries(t, report, "heap", soak.Growing), "hoard).keep")
	wantText(t, report, "40 iterations", "the run is unfinished")

	c.KillAt = 0
	report = c.run(t)
	wantCause(t, wantSeries(t, report, "heap", soak.Growing), "hoard).keep")
	wantText(t, report, "45 iterations", "1 restart", "it stopped without a word")
}

// interrupted leaves a journal of a steady run that failed in iteration 30, and returns its options and path.
func interrupted(t *testing.T) (soak.Options, string) {
	t.Helper()
	opts := scripted(50, steady())
	opts.JournalDir = t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		_, err := soak.Run(t.Context(), func(ctx context.Context, i int) error {
			if i == 30 {
				return errors.New("preempted")
			}
			return aMinute(ctx, i)
		}, opts)
		wantText(t, err, "preempted")
	})
	return opts, filepath.Join(opts.JournalDir, "subject.soak")
}

// finish runs to the end, and returns the first iteration that it ran.
func finish(t *testing.T, opts soak.Options) (report soak.Report, first int, err error) {
	t.Helper()
	first = 1 << 30
	synctest.Test(t, func(t *testing.T) {
		report, err = soak.Run(t.Context(), func(ctx context.Context, i int) error {
			first = min(first, i)
			return aMinute(ctx, i)
		}, opts)
	})
	return report, first, err
}

func TestARestartGoesOnAndAFinishedRunStartsAfresh(t *testing.T) {
	opts, _ := interrupted(t)
	report, first, err := finish(t, opts)
	check(t, err)
	if s := report.Subjects[0]; first != 30 || len(s.Restarts) != 1 || s.Elapsed.Round(time.Second) != 50*time.Minute {
		t.Errorf("went on from %d: %s", first, report)
	}
	wantText(t, report, "restarted after 30m0s: iteration 30: preempted")
	if read := must(soak.ReadJournal(opts.JournalDir)); !reflect.DeepEqual(read, report) {
		t.Errorf("the journal gives\n%swant\n%s", read, report)
	}
	if report, first, err = finish(t, opts); err != nil || first != 0 || len(report.Subjects[0].Restarts) > 0 {
		t.Errorf("went on from %d, with %v: %s", first, err, report)
	}
}

func TestAKillForMemoryFailsARunThatThenGoesWell(t *testing.T) {
	withJournal, _ := interrupted(t)
	for _, opts := range []soak.Options{withJournal, scripted(50, steady())} {
		opts.AfterOOM = true
		report, _, err := finish(t, opts)
		wantText(t, err, "killed for lack of memory")
		if !errors.Is(err, soak.ErrFailed) || report.Verdict() != soak.OverLimit {
			t.Error(report)
		}
	}
}

func TestSubjectsShareAFolderWhateverTheirNames(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "é t é")
	names := []string{"../escape", "a/b", "worker 9", "worker 10"}
	for _, name := range names {
		_, err := soaktest.Simulate(t, soak.Options{Name: name, JournalDir: dir, Every: 30 * time.Minute, Probes: []soak.Probe{steady()}})
		check(t, err)
	}
	var got []string
	for _, s := range must(soak.ReadJournal(dir)).Subjects {
		got = append(got, s.Name)
	}
	if !reflect.DeepEqual(got, names) {
		t.Errorf("subjects %q", got)
	}
	if _, err := soak.ReadJournal(t.TempDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder gives %v", err)
	}
}

func TestTwoRunsOfOneNameAreTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, errs := t.TempDir(), make(chan error)
		for range 2 {
			opts := scripted(30, steady())
			opts.JournalDir = dir
			go func() { _, err := soak.Run(t.Context(), aMinute, opts); errs <- err }()
			time.Sleep(time.Minute)
		}
		wantText(t, errors.Join(<-errs, <-errs), "give each subject its own Options.Name")
	})
}

// The fixture is the journal of a run of 40 iterations, with a leak, as a kill in iteration 30 left it.
func fixtureJournal(t *testing.T, change func([]byte) []byte) (soak.Report, error) {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "subject.soak"), change(must(os.ReadFile("testdata/v1.soak"))), 0o600))
	return soak.ReadJournal(dir)
}

func TestAJournalOfVersion1Opens(t *testing.T) {
	for name, change := range map[string]func([]byte) []byte{
		"whole":            func(b []byte) []byte { return b },
		"cut short":        func(b []byte) []byte { return b[:len(b)-7] },
		"ends in zeros":    func(b []byte) []byte { return append(b, make([]byte, 100)...) },
		"damaged, at last": func(b []byte) []byte { b[len(b)-150] ^= 1; return b },
	} {
		report, err := fixtureJournal(t, change)
		check(t, err)
		s := wantSeries(t, report, "heap", soak.Growing)
		wantCause(t, s, "part 1")
		if lost := len(report.Subjects[0].Failures) == 2; !near(s.Finding.Trend.PerHour.Value, 60*mib) || lost != (name == "damaged, at last") {
			t.Errorf("%s: %s", name, report)
		}
	}
}

func TestANewerJournalIsRefusedAndKept(t *testing.T) {
	newer := must(frame.Format{Magic: [4]byte{'S', 'O', 'A', 'K'}, Version: 2, Limit: 100}.Append(nil, 1, []byte("{}")))
	opts, path := interrupted(t)
	check(t, os.WriteFile(path, newer, 0o600))
	_, readErr := soak.ReadJournal(opts.JournalDir)
	_, _, runErr := finish(t, opts)
	wantText(t, readErr, "newer version", path)
	wantText(t, runErr, "newer version", path)
	if string(must(os.ReadFile(path))) != string(newer) {
		t.Error("the journal was replaced")
	}
}
