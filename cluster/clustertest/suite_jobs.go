package clustertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/sim"
)

// These tests run jobs and groups on the backend.

func (r *trial) options(workers, chunkSize int) cluster.Options {
	return cluster.Options{Dir: r.dir.Path("job"), Resources: r.Resources, Workers: workers, ChunkSize: chunkSize}
}

func (r *trial) closeAtEnd(h *cluster.Handle) {
	r.Cleanup(func() {
		if err := h.Close(); err != nil {
			r.Errorf("Close: %v", err)
		}
	})
}

func (r *trial) submit(backend cluster.Backend, steps []step, opts cluster.Options) *cluster.Job[trace] {
	r.Helper()
	job, err := cluster.Submit(r.ctx, backend, suiteTasks().step, steps, opts)
	r.must(err)
	r.closeAtEnd(job.Handle)
	return job
}

// steps returns n inputs, of which the one at gated waits for openGate.
func (r *trial) steps(n, gated int) []step {
	steps := make([]step, n)
	for i := range steps {
		if steps[i].N = i; i == gated {
			steps[i].Gate, steps[i].Signals = "gate", r.base
		}
	}
	return steps
}

func (r *trial) awaitGate() {
	r.Helper()
	r.until("a task has reached the gate", func() (bool, error) { return r.dir.Exists("reached-gate") })
}

func (r *trial) openGate() { r.must(r.dir.Replace("open-gate", nil)) }

// traces returns a job's results, having checked them.
func (r *trial) traces(job *cluster.Job[trace]) (traces []trace) {
	r.Helper()
	for t, err := range job.Results(r.ctx) {
		if r.must(err); t.Square != len(traces)*len(traces) {
			r.Fatalf("result %d is %+v", len(traces), t)
		}
		traces = append(traces, t)
	}
	if r.must(job.Wait(r.ctx)); len(traces) != job.Len() {
		r.Fatalf("got %d results of %d", len(traces), job.Len())
	}
	return traces
}

func (r *trial) progress(h *cluster.Handle) cluster.Progress {
	r.Helper()
	p, err := h.Progress()
	r.must(err)
	return p
}

func testJob(r *trial) {
	steps := r.steps(40, -1)
	steps[7].Fail = 2
	job := r.submit(r.backend, steps, r.options(2, 3))
	for i, t := range r.traces(job) {
		if t.Attempt != steps[i].Fail+1 || t.Runs != t.Attempt || t.Node == "" {
			r.Errorf("input %d: got %+v, want attempt %d and a node", i, t, steps[i].Fail+1)
		}
	}
	if p := r.progress(job.Handle); p.Outcome != cluster.Complete || p.Done != 40 || p.Failures != 2 || p.Running+p.Pending > 0 {
		r.Errorf("got %+v, want 40 done after 2 failures", p)
	}
	names, err := job.Logs()
	r.must(err)
	var text strings.Builder
	for _, name := range names {
		log, err := job.OpenLog(name)
		r.must(err)
		_, err = io.Copy(&text, log)
		r.must(errors.Join(err, log.Close()))
	}
	if n := strings.Count(text.String(), "ran step "); n != 40 {
		r.Errorf("the logs tell of %d steps, want 40:\n%s", n, &text)
	}
}

func testCommands(r *trial) {
	if sim.Root(r.backend) != nil {
		r.Skip("simulated processes run only stubs")
	}
	// An image may have no program but the one that the backend brings, so that is the command.
	self := cluster.Command{Args: []string{selfProgram, awkward}, Env: []string{envProbe + "=echo"}}
	job, err := cluster.Submit(r.ctx, r.backend, suiteTasks().command, []cluster.Command{self, self}, r.options(1, 1))
	r.must(err)
	r.closeAtEnd(job.Handle)
	i := 0
	for output, err := range job.Results(r.ctx) {
		if r.must(err); string(output) != fmt.Sprintln(i, awkward) {
			r.Errorf("command %d printed %q", i, output)
		}
		i++
	}
}

func testCrash(r *trial) {
	steps, opts := r.steps(6, -1), r.options(1, 6)
	steps[3].Crash, opts.OnError, opts.Retry.Failures = true, cluster.Keep, 1
	job := r.submit(r.backend, steps, opts)
	var got []string
	for t, err := range job.Results(r.ctx) {
		if failed, ok := errors.AsType[*cluster.InputError](err); ok {
			got = append(got, fmt.Sprintf("input %d %v %d times", failed.Index, failed.Cause, failed.Attempts))
			continue
		}
		r.must(err)
		got = append(got, fmt.Sprint(t.Square, " in attempt ", t.Attempt))
	}
	want := []string{"0 in attempt 1", "1 in attempt 1", "4 in attempt 1", "input 3 failed 2 times", "16 in attempt 1", "25 in attempt 1"}
	if !slices.Equal(got, want) {
		r.Errorf("got %q, want %q", got, want)
	}
}

func testOutOfMemory(r *trial) {
	if r.MemoryLimit == 0 {
		r.Skip("SuiteOptions.MemoryLimit is not set")
	}
	steps, opts := r.steps(3, -1), r.options(1, 3)
	steps[1].Hog, opts.Resources.Memory = 2*r.MemoryLimit, r.MemoryLimit
	opts.Retry = cluster.Retry{Failures: cluster.Never, Preemptions: cluster.Never}
	job := r.submit(r.backend, steps, opts)
	if t, p := r.traces(job)[1], r.progress(job.Handle); t.Attempt != 2 || p.OutOfMemory != 1 {
		r.Errorf("got %+v and %+v, want a second attempt after one kill for memory", t, p)
	}
}

func testAttach(r *trial) {
	steps, opts := r.steps(8, 3), r.options(1, 2)
	first := r.submit(r.backend, steps, opts)
	r.awaitGate()
	if _, err := cluster.Submit(r.ctx, r.reopen(), suiteTasks().step, steps, opts); !errors.Is(err, cluster.ErrHasDriver) {
		r.Errorf("a second driver got %v", err)
	}
	r.must(first.Detach())
	second := r.submit(r.reopen(), steps, opts)
	r.until("the new driver sees the worker", func() (bool, error) { return r.progress(second.Handle).Running == 1, nil })
	r.must(second.Detach())

	// With no driver, the work goes on to its end.
	r.openGate()
	onlooker, err := cluster.Open(r.backend, opts.Dir)
	r.must(err)
	r.must(onlooker.Wait(r.ctx))
	third := r.submit(r.reopen(), steps, opts)
	for i, t := range r.traces(third) {
		if t.Runs != 1 {
			r.Errorf("input %d ran %d times", i, t.Runs)
		}
	}
	if p := r.progress(third.Handle); p.Attempts != 1 {
		r.Errorf("got %+v, want one attempt under all three drivers", p)
	}
}

func testCancel(r *trial) {
	steps, opts := r.steps(4, 2), r.options(1, 4)
	job := r.submit(r.backend, steps, opts)
	r.until("two results are in", func() (bool, error) { return r.progress(job.Handle).Done == 2, nil })
	onlooker, err := cluster.Open(r.reopen(), opts.Dir)
	r.must(err)
	r.must(onlooker.Cancel(r.ctx))
	if err := job.Wait(r.ctx); !errors.Is(err, cluster.ErrCancelled) {
		r.Fatalf("Wait returned %v", err)
	}
	r.must(job.Close())
	r.openGate()
	if traces := r.traces(r.submit(r.reopen(), steps, opts)); traces[0].Runs != 1 || traces[1].Runs != 1 {
		r.Errorf("finished inputs ran again: %+v", traces)
	}
}

// preempt has the engine preempt a running process of the role.
func (r *trial) preempt(h *cluster.Handle, role string) {
	r.Helper()
	var victim cluster.Status
	r.until("the engine says that a process runs", func() (bool, error) {
		for _, s := range h.Processes() {
			if s.State == cluster.Running && s.Role == role {
				victim = s
			}
		}
		return victim.Role != "", nil
	})
	r.must(r.Preempt(r.ctx, victim))
	r.until("the preemption is counted", func() (bool, error) {
		p := r.progress(h)
		if p.Outcome != cluster.Unfinished {
			return false, errors.Join(errors.New("the job ended"), h.Wait(r.ctx))
		}
		return p.Preemptions > 0, nil
	})
}

func testPreemptedJob(r *trial) {
	opts := r.options(1, 8)
	opts.Retry = cluster.Retry{Failures: cluster.Never, OutOfMemory: cluster.Never}
	job := r.submit(r.backend, r.steps(8, 5), opts)
	r.awaitGate()
	r.until("five results are in", func() (bool, error) { return r.progress(job.Handle).Done == 5, nil })
	r.preempt(job.Handle, "worker")
	r.openGate()
	for i, t := range r.traces(job) {
		if (t.Runs > 1) != (i == 5) {
			r.Errorf("input %d ran %d times", i, t.Runs)
		}
	}
}

func (r *trial) submitGroup(clients int, client part, opts cluster.Options) *cluster.Group {
	r.Helper()
	g, err := cluster.SubmitGroup(r.ctx, r.backend, []cluster.Role{
		{Name: "server", Count: 1, Resources: r.Resources, Server: true, Run: suiteTasks().member.With(part{Server: true})},
		{Name: "client", Count: clients, Resources: r.Resources, Run: suiteTasks().member.With(client)},
	}, opts)
	r.must(err)
	r.closeAtEnd(g.Handle)
	return g
}

// checkRestarted checks that all members finished in a later attempt than the first, with what they had saved.
func (r *trial) checkRestarted(g *cluster.Group) {
	r.Helper()
	r.must(g.Wait(r.ctx))
	clients, errClients := cluster.Members[report](g, "client")
	servers, errServers := cluster.Members[report](g, "server")
	r.must(errors.Join(errClients, errServers))
	for rank, c := range clients {
		if c.Rank != rank || c.Ranks != 2 || c.Attempt != servers[0].Attempt || !c.Saved || !slices.Equal(c.Servers, []string{"server-0"}) {
			r.Errorf("client %d reports %+v", rank, c)
		}
	}
	if servers[0].Attempt < 2 || !servers[0].Saved {
		r.Errorf("the server reports %+v, want a restart", servers[0])
	}
}

func testGroup(r *trial) {
	g := r.submitGroup(2, part{CrashOnce: true}, r.options(0, 0))
	r.checkRestarted(g)
	if p := r.progress(g.Handle); p.Attempts != 2 || p.Failures != 1 || p.Preemptions != 0 {
		r.Errorf("got %+v, want two attempts and one failure", p)
	}
}

func testPreemptedGroup(r *trial) {
	opts := r.options(0, 0)
	opts.Retry = cluster.Retry{Failures: cluster.Never, OutOfMemory: cluster.Never}
	g := r.submitGroup(2, part{Gate: "gate", Signals: r.base}, opts)
	r.awaitGate()
	r.preempt(g.Handle, "client")
	r.openGate()
	r.checkRestarted(g)
}

func testServers(r *trial) {
	g := r.submitGroup(0, part{}, r.options(0, 0))
	peers, err := g.Ready(r.ctx)
	if r.must(err); len(peers) != 1 || peers[0].Address != "server-0" || peers[0].Host == "" || peers[0].Node == "" {
		r.Errorf("Ready returned %+v", peers)
	}
	if p := r.progress(g.Handle); p.Outcome != cluster.Unfinished {
		r.Errorf("before Stop, got %+v", p)
	}
	r.must(g.Stop(r.ctx))
	_, err = cluster.Members[report](g, "server")
	r.must(err)
}

// selfProgram stands for the worker's own binary in the suite's commands.
const selfProgram = "self"

func runCommand(ctx context.Context, c cluster.Command) (_ []byte, err error) {
	if c.Args[0], err = os.Executable(); err != nil {
		return nil, err
	}
	return cluster.Exec(ctx, c)
}
