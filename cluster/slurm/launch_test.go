package slurm_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
)

const mib = 1 << 20

// launch returns the first launch of a new job, whose processes run a shell script with the job directory in $JOB.
// It is a group unless its one role is "worker".
func launch(dir, script string, roles ...placement.Role) cluster.Launch {
	return cluster.Launch{
		Job: cluster.JobRef{ID: "t" + strings.ToLower(rand.Text()[:12]), Dir: dir}, Number: 1,
		Request: placement.Request{Roles: roles}, Together: roles[0].Name != "worker",
		Command: []string{"sh", "-c", script}, Env: []string{"JOB=" + dir},
	}
}

func role(name string, count int, need placement.Resources) placement.Role {
	return placement.Role{Name: name, Count: count, Resources: need}
}

func workers(count int) placement.Role { return role("worker", count, placement.Resources{}) }

func start(tb testing.TB, b cluster.Backend, l cluster.Launch) {
	tb.Helper()
	if err := b.Start(tb.Context(), l); err != nil {
		tb.Fatal(err)
	}
}

func ended(s cluster.Status) bool { return s.State.Ended() }

func running(s cluster.Status) bool { return s.State == cluster.Running }

// watch returns the statuses of a launch's processes, in order, once all meet the condition or have ended.
func watch(t *testing.T, b cluster.Backend, l cluster.Launch, until func(cluster.Status) bool) []cluster.Status {
	t.Helper()
	latest, met := make(map[cluster.Process]cluster.Status), make(map[cluster.Process]bool)
	for s, err := range b.Watch(t.Context(), l.Job) {
		if err != nil {
			t.Fatal(err)
		}
		if latest[s.Process] = s; s.Launch == l.Number && (until(s) || ended(s)) {
			met[s.Process] = true
		}
		if len(met) == len(l.Processes()) {
			break
		}
	}
	var all []cluster.Status
	for _, p := range l.Processes() {
		all = append(all, latest[p])
	}
	return all
}

// wantStates compares the statuses with a list such as "done, failed".
func wantStates(t *testing.T, statuses []cluster.Status, want string) {
	t.Helper()
	var got []string
	for _, s := range statuses {
		got = append(got, s.State.String())
	}
	if strings.Join(got, ", ") != want {
		t.Fatalf("the states are %q, want %q: %#v", got, want, statuses)
	}
}

// read returns the text of a file, or "" if there is none.
func read(tb testing.TB, path ...string) string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil && !os.IsNotExist(err) {
		tb.Fatal(err)
	}
	return string(data)
}

// awkward is text that a shell or sbatch would act on.
var awkward = []string{
	"", "two words", `it's "quoted"`, "$(echo run) `echo run` $HOME", "a; echo b & echo c | cat", `back\slash\n`, "*", "%j %%",
	"line\n#SBATCH --hold\nend", "dos\r\n", "-n", "zürich, 東京", "\xff",
}

// awkwardLaunch prints its arguments and two variables to the file ROLE.out, in a directory with an awkward name.
func awkwardLaunch(t *testing.T, parent string, r placement.Role) (l cluster.Launch, want string) {
	t.Helper()
	dir := filepath.Join(parent, "it's a \"dir\" $(echo run) %j,[1-2] é\n#SBATCH --hold")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	l = launch(dir, `printf '<%s>' "$@" "$TEXT" "$PATH" >"$JOB/$MILLRACE_ROLE.out"`, r)
	l.Command = append(append(l.Command, "sh"), awkward...)
	l.Env = append(l.Env, "TEXT="+strings.Join(awkward, ""), "PATH=/nowhere")
	return l, "<" + strings.Join(awkward, "><") + "><" + strings.Join(awkward, "") + "></nowhere>"
}
