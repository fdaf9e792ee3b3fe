package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/seconds"
)

// Resources is what one process needs. The zero value stands for one CPU.
type Resources = placement.Resources

// Options configures a job or a group. The zero value is ready to use with a local backend.
type Options struct {
	// Dir is the job directory: new, empty, or this job's from before. On a real cluster it must be on storage that
	// every node shares. If Dir is empty, a temporary directory is used, and Close removes it.
	Dir string

	// ChunkSize is how many inputs a worker takes at a time. Zero gives each worker about 32 chunks, of at most
	// 1,000 inputs. A job keeps the size that it was first submitted with. Groups ignore it.
	ChunkSize int
	// Workers is the most processes at a time. Zero means as many as fit on the backend's nodes, or 64 if those are
	// not known. Groups ignore it.
	Workers int
	// Resources and Selector say what each worker needs, and the labels of its node. Groups have them in each Role.
	Resources Resources
	Selector  map[string]string
	// Strategy says how processes lie on nodes. The strict strategies are for groups.
	Strategy placement.Strategy
	// Priority says which waiting work starts first: the higher. On Slurm it is the opposite of --nice, and on
	// Kubernetes it picks one of kube.Options.PriorityClasses. A priority that the engine cannot give is an error.
	Priority int
	// Env holds KEY=value pairs to add to each process's environment.
	Env []string

	// Retry holds the budgets of each input, or of a group as a whole.
	Retry Retry
	// OnError says what becomes of an input that is given up. A group always stops.
	OnError OnError
	// Timeout limits one attempt at an input, or of a member that is not a server. Its context ends then, and if it
	// has not returned after a grace period, so does its process. Zero means no limit.
	Timeout time.Duration
	// Deadline is when the job fails if it has not finished, with or without a driver. Zero means never.
	Deadline time.Time
	// Silence is how long a running process may show no heartbeat before it is replaced. Zero means two minutes.
	// Processes beat, and look for a cancellation, 24 times as often.
	Silence time.Duration

	// AllowNewBinary lets another build of the program take over a job. Its types must still match.
	AllowNewBinary bool

	// Logger hears of launches, deaths and retries. Nil is silent.
	Logger *slog.Logger
	// Progress is called after each change, from one goroutine. The driver waits for it.
	Progress func(Progress)
}

// OnError says what becomes of an input whose budget is spent or whose error is permanent.
type OnError int

const (
	// Stop fails the job.
	Stop OnError = iota
	// Drop goes on, and leaves the input out of the results. [Progress] counts it.
	Drop
	// Keep goes on, and gives an [*InputError] in the place of the input's result.
	Keep
)

const (
	defaultSilence  = 2 * time.Minute
	beatsPerSilence = 24
	defaultWorkers  = 64
	chunksPerWorker = 32
	largestChunk    = 1000
	// grace is how long a function whose context has ended may take to return.
	grace = 20 * time.Second
	// longestPoll bounds the pause between two looks at the job directory.
	longestPoll = time.Second
)

func (o Options) validate() error {
	switch {
	case o.ChunkSize < 0, o.Workers < 0:
		return errors.New("cluster: ChunkSize and Workers must not be negative")
	case o.Timeout < 0, o.Silence < 0, o.Retry.Backoff < 0, o.Retry.MaxBackoff < 0:
		return errors.New("cluster: Timeout, Silence and backoffs must not be negative")
	case o.OnError < Stop || o.OnError > Keep:
		return errors.New("cluster: OnError must be Stop, Drop or Keep")
	}
	for _, pair := range o.Env {
		if name, _, ok := strings.Cut(pair, "="); !ok || name == "" || strings.ContainsRune(pair, 0) {
			return fmt.Errorf("cluster: %q in Env is not KEY=value", pair)
		}
	}
	return prefixed(o.Resources.Validate())
}

// policy is the options that workers follow, with the defaults filled in.
type policy struct {
	Retries    tally            `json:"retries"`
	Backoff    seconds.Duration `json:"backoff_seconds"`
	MaxBackoff seconds.Duration `json:"max_backoff_seconds"`
	Stop       bool             `json:"stop_on_error"`
	Drop       bool             `json:"drop_on_error"`
	Timeout    seconds.Duration `json:"timeout_seconds"`
	Silence    seconds.Duration `json:"silence_seconds"`
}

func (o Options) policy() policy {
	// The longest time.Duration, which callers write for "never", would overflow once jitter is added.
	bounded := func(d time.Duration) seconds.Duration { return seconds.Duration(min(d, 100*365*24*time.Hour)) }
	return policy{
		Retries:    o.Retry.budgets(),
		Backoff:    bounded(cmp.Or(o.Retry.Backoff, defaultBackoff)),
		MaxBackoff: bounded(cmp.Or(o.Retry.MaxBackoff, max(defaultMaxBackoff, o.Retry.Backoff))),
		Stop:       o.OnError == Stop,
		Drop:       o.OnError == Drop,
		Timeout:    bounded(o.Timeout),
		Silence:    bounded(cmp.Or(o.Silence, defaultSilence)),
	}
}

func (p policy) beat() time.Duration {
	return max(time.Duration(p.Silence)/beatsPerSilence, time.Millisecond)
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }
