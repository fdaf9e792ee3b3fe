package slurm

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
)

// submitted finds the job id in what sbatch --parsable prints.
var submitted = regexp.MustCompile(`(?m)^(\d+)(;.*)?$`)

// A submission is one call of sbatch.
type submission struct {
	launch     cluster.Launch
	opts       Options
	book       ledger
	plan       plan
	part       int
	components []component
}

// reserved are the options of sbatch that the backend's account of a job rests on, with what to set in their place.
var reserved = [][2]string{
	{"array", "the job's Workers"},
	{"clusters", "the variable SLURM_CLUSTERS"},
	{"cpus-per-task", "the job's Resources"},
	{"exclude", "a group without CPUs in Options.Nodes"},
	{"nodes", "the job's Strategy"},
	{"ntasks", "the roles' Count"},
	{"partition", "Options.Partition"},
	{"job-name"},
	{"quiet"},
	{"test-only"},
	{"wait"},
	{"wrap"},
}

func (o Options) checkArgs() error {
	for _, arg := range o.Args {
		name, long := strings.CutPrefix(arg, "--")
		name, _, _ = strings.Cut(name, "=")
		if !long || name == "" {
			return fmt.Errorf("Options.Args has %q: want the form --name or --name=value", arg)
		}
		for _, r := range reserved {
			switch {
			case !strings.HasPrefix(r[0], name): // sbatch takes abbreviations
			case r[1] == "":
				return fmt.Errorf("Options.Args has --%s, which the backend decides", r[0])
			default:
				return fmt.Errorf("Options.Args has --%s, which the backend decides: use %s", r[0], r[1])
			}
		}
	}
	return nil
}

// write stores the scripts, and the lists of excluded nodes, which can be too long for a command line. It returns
// sbatch's arguments.
func (s submission) write() ([]string, error) {
	batch := fmt.Sprintf("batch.%d.sh", s.part)
	files := map[string]string{batch: s.batchScript()}
	if s.plan.Together {
		files[memberFile] = s.memberScript()
	}
	args := []string{"--parsable"}
	for i, c := range s.components {
		if i > 0 {
			args = append(args, ":")
		}
		args = slices.Concat(args, s.common(), s.shape(c))
		if len(c.excluded) > 0 {
			name := fmt.Sprint("exclude.", i)
			files[name] = strings.Join(slices.Sorted(maps.Keys(c.excluded)), "\n") + "\n"
			args = append(args, "--exclude="+s.book.path(name))
		} else if i > 0 {
			args = append(args, "--exclude=") // or it would inherit the list before
		}
		args = append(args, s.opts.Args...)
	}
	for name, text := range files {
		if err := s.book.dir().Replace(name, []byte(text)); err != nil {
			return nil, err
		}
	}
	return append(args, s.book.path(batch)), nil
}

func (s submission) common() []string {
	// The script opens its own log: sbatch would read a path as a pattern.
	args := []string{"--job-name=" + s.book.name(s.part), "--requeue", "--output=/dev/null"}
	for _, option := range [][2]string{{"partition", s.opts.Partition}, {"account", s.opts.Account}, {"constraint", s.opts.Constraint}} {
		if option[1] != "" {
			args = append(args, "--"+option[0]+"="+option[1])
		}
	}
	if s.launch.Priority != 0 {
		args = append(args, fmt.Sprint("--nice=", -s.launch.Priority))
	}
	return appendAmount(args, "--time=%d", ceilDiv(int64(s.opts.TimeLimit), int64(time.Minute)))
}

// shape returns the options that say what to allocate.
func (s submission) shape(c component) []string {
	cpus, memory := int64(c.need.CPU), c.need.Memory/mebibyte
	args := appendAmount(nil, "--tmp=%dM", c.need.Disk/mebibyte)
	switch {
	case c.pooled:
		args = append(args, "--nodes=1", fmt.Sprint("--ntasks=", cpus), "--cpus-per-task=1")
	case s.plan.Together:
		args = appendAmount(append(args, c.taskOptions()...), "--mem-per-cpu=%dM", ceilDiv(memory, cpus))
		if c.strategy == placement.Spread {
			args = append(args, "--spread-job")
		}
		return appendGres(args, placement.Resources{Custom: c.need.Custom})
	default:
		args = append(args, "--nodes=1", "--ntasks=1", fmt.Sprint("--cpus-per-task=", cpus))
		if size := s.plan.ArraySize; size > 0 {
			args = append(args, fmt.Sprint("--array=0-", min(size, c.tasks()-s.part*size)-1))
		}
	}
	return appendGres(appendAmount(args, "--mem=%dM", memory), c.need)
}

// taskOptions returns what both sbatch and srun must be told of a component's tasks.
func (c component) taskOptions() []string {
	args := []string{fmt.Sprint("--ntasks=", c.tasks()), fmt.Sprintf("--cpus-per-task=%.0f", c.need.CPU)}
	if c.strategy == placement.StrictSpread {
		args = append(args, fmt.Sprint("--nodes=", c.tasks()), "--ntasks-per-node=1")
	}
	return appendAmount(args, "--gpus-per-task=%d", int64(c.need.GPU))
}

// step returns the srun command that starts a component's members. A site's defaults must not end the step when its
// first member is done, nor keep it when one has failed.
func (s submission) step(i int) []string {
	args, c := []string{"srun", "--kill-on-bad-exit=1", "--wait=0", "--export=ALL", "--input=none", "--mem=0"}, s.components[i]
	if len(s.components) > 1 {
		args = append(args, fmt.Sprint("--het-group=", i))
	}
	if c.pooled {
		return append(args, fmt.Sprint("--ntasks=", c.tasks()), "--cpu-bind=none")
	}
	return append(args, c.taskOptions()...)
}

func appendGres(args []string, need placement.Resources) []string {
	list := appendAmount(nil, "gpu:%d", int64(need.GPU))
	for _, name := range slices.Sorted(maps.Keys(need.Custom)) {
		list = append(list, fmt.Sprintf("%s:%.0f", name, need.Custom[name]))
	}
	if len(list) == 0 {
		return args
	}
	return append(args, "--gres="+strings.Join(list, ","))
}

func appendAmount(args []string, format string, amount int64) []string {
	if amount <= 0 {
		return args
	}
	return append(args, fmt.Sprintf(format, amount))
}
