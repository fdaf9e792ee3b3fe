package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/soak"
)

// watch runs the program, and returns its standard output and error.
func watch(ctx context.Context, t *testing.T, want int, args ...string) (string, string) {
	t.Helper()
	var stdout, stderr strings.Builder
	if status := program.Exec(ctx, args, &stdout, &stderr); status != want {
		t.Fatalf("%q exits with %d, want %d\n%s%s", args, status, want, &stdout, &stderr)
	}
	return stdout.String(), stderr.String()
}

func series(t *testing.T, rows, level, slope int) string {
	t.Helper()
	text := []byte("seconds,bytes\n")
	for i := range rows {
		text = fmt.Appendf(text, "%d,%d\n", i, level+slope*i)
	}
	path := filepath.Join(t.TempDir(), "mémoire vive.csv")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestJudgePrintsAVerdictForEachFile(t *testing.T) {
	flat, leak, short := series(t, 50, 1000, 0), series(t, 50, 1000, 10), series(t, 5, 1000, 0)
	watch(t.Context(), t, cli.Passed, "-judge", flat)
	if got, _ := watch(t.Context(), t, cli.Failed, "-judge", leak, flat, short); got != leak+"\tgrowing\n"+flat+"\tstable\n"+short+"\tinconclusive\n" {
		t.Error(got)
	}
	if got, why := watch(t.Context(), t, cli.BadUsage, "-judge", series(t, 0, 0, 0), flat); got != flat+"\tstable\n" || !strings.Contains(why, "vive.csv: soak: no row") {
		t.Error(got, why)
	}
}

func TestFlagsMayFollowTheFiles(t *testing.T) {
	flat := series(t, 50, 1000, 0)
	if got, _ := watch(t.Context(), t, cli.Passed, "-judge", flat, "-json", flat); !json.Valid([]byte(got)) || strings.Count(got, "vive.csv") != 2 {
		t.Error(got)
	}
	if _, why := watch(t.Context(), t, cli.BadUsage, "-judge", flat, "--", "-json", "-out"); !strings.Contains(why, "open -out") {
		t.Error(why)
	}
	watch(t.Context(), t, cli.BadUsage, "-judge", flat, "-out", "main.go/report")
}

func TestABaselineCatchesAHigherLevel(t *testing.T) {
	out := t.TempDir()
	baseline := filepath.Join(out, "report.json")
	watch(t.Context(), t, cli.Passed, "-out", out, "-judge", series(t, 50, 1000, 0))
	watch(t.Context(), t, cli.Passed, "-baseline", baseline, "-judge", series(t, 50, 1050, 0))
	if _, why := watch(t.Context(), t, cli.Failed, "-baseline", baseline, "-judge", series(t, 50, 1500, 0)); !strings.Contains(why, "up from 1000 B") {
		t.Error(why)
	}
}

func TestACommandsLogIsMeasuredAndItsJournalReadAgain(t *testing.T) {
	logs, out := t.TempDir(), t.TempDir()
	// The command fails once the journal shows the size of its log.
	const script = `head -c 12345 /dev/zero >"$0/app.log"
		until grep -qs '"v":12345}' "$1"/*.soak; do sleep 0.02; done
		exit 3`
	stdout, _ := watch(t.Context(), t, cli.Failed, "-json", "-for", "5m", "-dir", logs, "-out", out, "--", "sh", "-c", script, logs, out)
	var report soak.Report
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || !strings.Contains(report.String(), "exit status 3") {
		t.Fatal(err, report)
	}
	if s, _ := report.Subjects[0].Lookup("dir_bytes:" + filepath.Base(logs)); len(s.Points) == 0 || s.Points[len(s.Points)-1].Value != 12345 {
		t.Errorf("the log's size is %v", s.Points)
	}
	if again, _ := watch(t.Context(), t, cli.Failed, "-journal", out); again != report.String() {
		t.Errorf("the journal gives\n%swant\n%s", again, report)
	}
}

func TestCtrlCLeavesAReport(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	out := t.TempDir()
	watch(ctx, t, cli.Interrupted, "-for", "1h", "-out", out, "-pid", fmt.Sprint(os.Getpid()))
	if _, err := os.Stat(filepath.Join(out, "report.html")); err != nil {
		t.Error(err)
	}
}

func TestBadUsage(t *testing.T) {
	for _, args := range []string{
		"", "-judge", "-pid 999999999 true", "-pid -1", "-pid 999999999", "-for -1s true", "-for 5 true",
		"-- /no/such/program", "-journal /no/such/folder", "-baseline main.go true", "-judge /no/such.csv",
	} {
		if stdout, why := watch(t.Context(), t, cli.BadUsage, strings.Fields(args)...); stdout != "" || why == "" {
			t.Errorf("%q prints %q and %q", args, stdout, why)
		}
	}
}
