package slurm_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/cluster/slurm"
)

type need = placement.Resources

var (
	routine  = regexp.MustCompile(`(--parsable|--job-name=\S+|--requeue|--output=/dev/null) | \S+\.sh$`)
	excluded = regexp.MustCompile(`--exclude=/.*?/exclude\.\d`)
)

// requests returns what sbatch was asked for, with the lists of excluded nodes in the place of their files.
func (f fake) requests() string {
	var all []string
	for _, call := range f.calls("sbatch") {
		all = append(all, excluded.ReplaceAllStringFunc(routine.ReplaceAllString(call, ""), func(arg string) string {
			return "--exclude=" + strings.Join(strings.Fields(read(f.tb, strings.TrimPrefix(arg, "--exclude="))), ",")
		}))
	}
	return strings.Join(all, "\n")
}

func TestRequestsAreTranslated(t *testing.T) {
	const single = "--nodes=1 --ntasks=1 --cpus-per-task=1"
	head := []placement.Node{{Name: "head"}}
	onHead := placement.Role{Name: "a", Count: 1, Selector: map[string]string{"login": "true"}}
	for name, c := range map[string]struct {
		opts     slurm.Options
		strategy placement.Strategy
		roles    []placement.Role
		want     string
	}{
		"beyond MaxArraySize": {
			roles: []placement.Role{workers(13)},
			want:  single + " --array=0-5\n" + single + " --array=0-5\n" + single + " --array=0-0",
		},
		"amounts are rounded up": {
			roles: []placement.Role{role("worker", 1, need{CPU: 1.5, Memory: mib + 1, GPU: 0.2})},
			want:  "--nodes=1 --ntasks=1 --cpus-per-task=2 --array=0-0 --mem=2M --gres=gpu:1",
		},
		"options": {
			opts:  slurm.Options{Partition: "high", Account: "a", Constraint: "b|c", TimeLimit: 61 * time.Second, Args: []string{"--exclusive"}},
			roles: []placement.Role{workers(1)},
			want:  "--partition=high --account=a --constraint=b|c --time=2 " + single + " --array=0-0 --exclusive",
		},
		"a head without CPUs": {
			opts: slurm.Options{Nodes: head}, roles: []placement.Role{workers(1)},
			want: single + " --array=0-0 --exclude=head",
		},
		"a head outside the partition": {
			opts: slurm.Options{Nodes: head, Partition: "short"}, roles: []placement.Role{workers(1)},
			want: "--partition=short " + single + " --array=0-0",
		},
		"roles that are alike": {
			roles: []placement.Role{role("a", 1, need{CPU: 2, Memory: 101 * mib}), role("b", 2, need{CPU: 2, Memory: 101 * mib})},
			want:  "--ntasks=3 --cpus-per-task=2 --mem-per-cpu=51M",
		},
		"roles that differ": {
			roles: []placement.Role{onHead, role("b", 2, need{GPU: 1})},
			want:  "--ntasks=1 --cpus-per-task=1 --exclude=n1,n2,n3 : --ntasks=2 --cpus-per-task=1 --gpus-per-task=1 --exclude=",
		},
		"roles that differ, with no node to spare": {
			roles: []placement.Role{role("a", 1, need{Memory: 50 * mib}), role("b", 15, need{})},
			want:  "--ntasks=16 --cpus-per-task=1 --mem-per-cpu=1000M", // the cluster's default, which b relies on
		},
		"roles that differ, on one node": {
			strategy: placement.StrictPack, roles: []placement.Role{role("a", 1, need{CPU: 6}), role("b", 2, need{GPU: 1})},
			want: "--nodes=1 --ntasks=8 --cpus-per-task=1 --gres=gpu:2",
		},
		"roles that differ, strictly spread": {
			strategy: placement.StrictSpread, roles: []placement.Role{role("a", 1, need{CPU: 5}), role("b", 3, need{})},
			want: "--ntasks=1 --cpus-per-task=5 --nodes=1 --ntasks-per-node=1 --exclude=head,n1,n2 : " +
				"--ntasks=3 --cpus-per-task=1 --nodes=3 --ntasks-per-node=1 --exclude=n3",
		},
		"a custom resource": {
			roles: []placement.Role{role("a", 1, need{Custom: map[string]float64{"fpga": 2}})},
			want:  "--ntasks=1 --cpus-per-task=1 --nodes=1 --ntasks-per-node=1 --gres=fpga:2",
		},
		"members that share a node's custom resource": {
			roles: []placement.Role{role("a", 2, need{Custom: map[string]float64{"fpga": 1}})},
			want:  "--nodes=1 --ntasks=2 --cpus-per-task=1 --gres=fpga:2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, l := newFake(t), launch(t.TempDir(), "true", c.roles...)
			l.Strategy = c.strategy
			if start(t, f.backend(c.opts), l); f.requests() != c.want {
				t.Errorf("got\n%s\nwant\n%s", f.requests(), c.want)
			}
		})
	}
}

func TestAPriorityIsGivenOrRefused(t *testing.T) {
	f, l := newFake(t), launch(t.TempDir(), "true", workers(1))
	l.Priority = 5
	f.set("sbatch.err", "sbatch: error: Batch job submission failed: Invalid --nice value\n")
	wantError(t, f.backend(slurm.Options{}).Start(t.Context(), l), "only Slurm's administrators may give a Priority above 0")
	if !strings.HasPrefix(f.requests(), "--nice=-5 ") {
		t.Errorf("sbatch was asked for %s", f.requests())
	}
}

func TestArraysFollowTheClustersLimits(t *testing.T) {
	for config, want := range map[string][]string{
		"MaxArraySize = 1001\nSchedulerParameters = bf_continue,max_array_tasks=2\n": {"--array=0-1", "--array=0-0"},
		"MaxArraySize = 0\n": nil,
	} {
		f := newFake(t)
		f.set("scontrol.out", config)
		start(t, f.backend(slurm.Options{}), launch(t.TempDir(), "true", workers(3)))
		got := regexp.MustCompile(`--array\S*`).FindAllString(f.requests(), -1)
		if !slices.Equal(got, want) || want == nil && len(f.calls("sbatch")) != 3 {
			t.Errorf("with %q got\n%s", config, f.requests())
		}
	}
}

func TestWhatCannotWorkIsRefusedBeforeSubmission(t *testing.T) {
	f := newFake(t)
	type change = func(*slurm.Options, *cluster.Launch)
	args := func(args ...string) change { return func(o *slurm.Options, _ *cluster.Launch) { o.Args = args } }
	for want, change := range map[string]change{
		"--job-name, which the backend decides": args("--job=x"),
		"use Options.Partition":                 args("--partition=high"),
		`"-p": want the form --name`:            args("-p", "high"),
		`no nodes in partition "hihg"`:          func(o *slurm.Options, _ *cluster.Launch) { o.Partition = "hihg" },
		`"haed" has no CPUs, but matches no`:    func(o *slurm.Options, _ *cluster.Launch) { o.Nodes = []placement.Node{{Name: "haed"}} },
		"storage that the nodes share":          func(_ *slurm.Options, l *cluster.Launch) { l.Temporary = true },
		`the environment has "A-B"`:             func(_ *slurm.Options, l *cluster.Launch) { l.Env = []string{"A-B=secret"} },
		"NUL":                                   func(_ *slurm.Options, l *cluster.Launch) { l.Env = []string{"A=\x00"} },
		"copy /no/such/program":                 func(_ *slurm.Options, l *cluster.Launch) { l.Command = []string{"/no/such/program"} },
		"n3":                                    func(_ *slurm.Options, l *cluster.Launch) { l.Roles[0].Resources.CPU = 8.5 },
		"does not fit as one allocation": func(_ *slurm.Options, l *cluster.Launch) {
			l.Together, l.Roles = true, []placement.Role{role("a", 1, need{CPU: 5}), role("b", 11, need{})}
		},
	} {
		opts, l := slurm.Options{}, launch(t.TempDir(), "true", workers(1))
		change(&opts, &l)
		err := f.backend(opts).Start(t.Context(), l)
		wantError(t, err, want)
		if _, unfit := errors.AsType[*placement.UnfitError](err); unfit != (want == "n3") {
			t.Errorf("%v: is it an UnfitError? %v", err, unfit)
		}
	}
	if calls := f.calls("sbatch"); len(calls) > 0 {
		t.Errorf("sbatch was called: %q", calls)
	}
}

func TestStartGoesOnWhereItFailed(t *testing.T) {
	f, l := newFake(t), launch(t.TempDir(), "true", workers(7))
	f.set("sbatch.err", "sbatch: error: Socket timed out on send/recv operation\n")
	wantError(t, f.backend(slurm.Options{}).Start(t.Context(), l), "sbatch: error: Socket timed out")
	if err := os.Remove(filepath.Join(f.dir, "sbatch.err")); err != nil {
		t.Fatal(err)
	}
	// The first array was accepted all the same. Slurm lists a refusal of the second.
	f.set("squeue.out", l.Job.ID+".1.0|55|N/A|0|PENDING|low||0|0|1|N/A|N/A|None|\n"+l.Job.ID+".1.1|56|N/A|0|FAILED|low||1|0|1|1|1|BadConstraints|\n")
	for range 2 {
		start(t, f.backend(slurm.Options{}), l)
	}
	if calls := f.calls("sbatch"); len(calls) != 2 || !strings.Contains(calls[1], "--array=0-0") {
		t.Errorf("sbatch was called with %q, want the second array once", calls)
	}
}

// runScript runs a launch's first batch script as Slurm would.
func runScript(t *testing.T, l cluster.Launch, id int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", filepath.Join(l.Job.Dir, "slurm", "launch-1", "batch.0.sh"))
	cmd.Env = append(os.Environ(), fmt.Sprint("SLURM_JOB_ID=", id), "SLURMD_NODENAME=n1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestTextStaysTextAndPrivate(t *testing.T) {
	for _, name := range []string{"worker", "member"} {
		f := newFake(t)
		l, want := awkwardLaunch(t, t.TempDir(), role(name, 1, need{}))
		start(t, f.backend(slurm.Options{}), l)
		if runScript(t, l, 999); read(t, l.Job.Dir, name+".out") != "" {
			t.Error("a second copy of the submission ran")
		}
		if runScript(t, l, 101); read(t, l.Job.Dir, name+".out") != want {
			t.Errorf("%s got %q, want %q", name, read(t, l.Job.Dir, name+".out"), want)
		}
		if script := read(t, l.Job.Dir, "slurm", "launch-1", "batch.0.sh"); strings.Contains(script, "\n#SBATCH") || strings.Contains(script, "\r") {
			t.Errorf("sbatch would act on the text in\n%s", script)
		}
		err := filepath.Walk(filepath.Join(l.Job.Dir, "slurm"), func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().Type() != fs.ModeSymlink && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has the mode %v", path, info.Mode())
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheDriversOwnAllocationStaysOutOfTheJob(t *testing.T) {
	f := newFake(t)
	for _, name := range []string{"SLURM_MEM_PER_NODE", "SLURM_ARRAY_TASK_ID", "SBATCH_WAIT", "CUDA_VISIBLE_DEVICES", "SLURM_CONF", "SBATCH_QOS"} {
		t.Setenv(name, "driver")
	}
	start(t, f.backend(slurm.Options{}), launch(t.TempDir(), "true", workers(1)))
	got := regexp.MustCompile(`(?m)^\w+=driver$`).FindAllString(read(t, f.dir, "sbatch.env"), -1)
	if slices.Sort(got); !slices.Equal(got, []string{"SBATCH_QOS=driver", "SLURM_CONF=driver"}) {
		t.Errorf("sbatch got %q", got)
	}
}
