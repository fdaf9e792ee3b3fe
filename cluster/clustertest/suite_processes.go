package clustertest

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
)

// These tests call the backend's methods themselves.

// probes returns a launch of count probes, which is removed when the test ends.
func (r *trial) probes(number, count int, orders string) cluster.Launch {
	program, err := os.Executable()
	r.must(err)
	r.Cleanup(func() {
		if err := r.backend.Remove(context.Background(), r.ref); err != nil {
			r.Errorf("Remove: %v", err)
		}
	})
	return cluster.Launch{
		Job: r.ref, Number: number,
		Request: placement.Request{Roles: []placement.Role{{Name: "probe", Count: count, Resources: r.Resources}}},
		// Should TestMain not call ServeIfWorker, the first argument keeps the suite from running itself.
		Command: []string{program, "-test.run=NONE", awkward},
		Env:     []string{envProbe + "=" + orders, envText + "=" + awkward, cluster.EnvDir + "=" + r.ref.Dir},
		Run: func(ctx context.Context, p cluster.Process) error {
			seen := sighting{p.Role, strconv.Itoa(p.Index), awkward, []string{"-test.run=NONE", awkward}}
			if code := runProbe(ctx, r.dir.Sub("bare"), seen, orders); code != 0 {
				return exitCode(code)
			}
			return nil
		},
	}
}

// watch returns the statuses of the processes once all are as wanted. An end must be final.
func (r *trial) watch(backend cluster.Backend, processes []cluster.Process, wanted func(cluster.State) bool) []cluster.Status {
	r.Helper()
	statuses, seen := make([]cluster.Status, len(processes)), make([]bool, len(processes))
	for s, err := range backend.Watch(r.ctx, r.ref) {
		r.must(err)
		i := slices.Index(processes, s.Process)
		if i < 0 {
			continue
		}
		if statuses[i].State.Ended() && s.State != statuses[i].State {
			r.Errorf("%v went from %v to %v", s.Process, statuses[i].State, s.State)
		}
		if statuses[i], seen[i] = s, wanted(s.State); s.State.Ended() && !seen[i] {
			r.Fatalf("%v ended early: %+v", s.Process, s)
		}
		if !slices.Contains(seen, false) {
			return statuses
		}
	}
	r.Fatalf("Watch ended (%v) with the statuses %+v", r.ctx.Err(), statuses)
	return nil
}

func isRunning(s cluster.State) bool { return s == cluster.Running }

func (r *trial) sightings() (all []sighting) {
	names, err := r.dir.List("bare/sightings")
	r.must(err)
	for _, name := range names {
		var s sighting
		data, err := r.dir.Read("bare/sightings/" + name)
		r.must(err)
		r.must(json.Unmarshal(data, &s))
		all = append(all, s)
	}
	return all
}

func (r *trial) awaitSightings(n int) {
	r.Helper()
	r.until("the probes have started", func() (bool, error) { return len(r.sightings()) >= n, nil })
}

func (r *trial) awaitSIGTERM(index int) {
	r.Helper()
	r.until("the probe has had SIGTERM", func() (bool, error) { return r.dir.Exists("bare/terminated/" + strconv.Itoa(index)) })
}

func testIdentity(r *trial) {
	l := r.probes(1, 2, "0")
	l.Together, l.Roles = true, append(l.Roles, placement.Role{Name: "other-role", Count: 1, Resources: r.Resources})
	r.must(r.backend.Start(r.ctx, l))
	for _, s := range r.watch(r.backend, l.Processes(), cluster.State.Ended) {
		if s.State != cluster.Done || s.ExitCode != 0 || s.Node == "" {
			r.Errorf("got %+v, want a process that is done, and its node", s)
		}
		if s.Submitted.IsZero() || s.Placed.IsZero() || s.Started.IsZero() || s.Finished.IsZero() || s.Finished.Before(s.Submitted) {
			r.Errorf("%v has the times %v, want all four in order", s, []time.Time{s.Submitted, s.Placed, s.Started, s.Finished})
		}
	}
	var names []string
	for _, s := range r.sightings() {
		if names = append(names, s.Role+" "+s.Index); s.Text != awkward || !slices.Equal(s.Args, l.Command[1:]) {
			r.Errorf("%s %s got the variable %q and the arguments %q, want %q", s.Role, s.Index, s.Text, s.Args, awkward)
		}
	}
	if slices.Sort(names); !slices.Equal(names, []string{"other-role 0", "probe 0", "probe 1"}) {
		r.Errorf("the processes took themselves for %q", names)
	}
}

func testExitStatus(r *trial) {
	l := r.probes(1, 1, "7")
	r.must(r.backend.Start(r.ctx, l))
	if s := r.watch(r.backend, l.Processes(), cluster.State.Ended)[0]; s.State != cluster.Failed || s.ExitCode != 7 {
		r.Errorf("got %+v, want a failure with status 7", s)
	}
	// A driver that comes later is told too, and the engine has not tried again by itself.
	if s := r.watch(r.reopen(), l.Processes(), cluster.State.Ended)[0]; s.State != cluster.Failed || len(r.sightings()) != 1 {
		r.Errorf("later got %+v after %d runs, want one failure", s, len(r.sightings()))
	}
}

func testRepeatedStart(r *trial) {
	first, second := r.probes(1, 2, "0"), r.probes(2, 1, "0")
	r.must(r.backend.Start(r.ctx, first))
	r.must(r.reopen().Start(r.ctx, first))
	r.watch(r.backend, first.Processes(), cluster.State.Ended)
	r.must(r.reopen().Start(r.ctx, first))
	// By the time that a later launch has run, a copy would have too.
	r.must(r.backend.Start(r.ctx, second))
	r.watch(r.backend, slices.Concat(first.Processes(), second.Processes()), cluster.State.Ended)
	if n := len(r.sightings()); n != 3 {
		r.Errorf("%d processes ran, want 3", n)
	}
}

func testStop(r *trial) {
	l := r.probes(1, 2, "wait")
	stopped, spared := l.Processes()[1:], l.Processes()[:1]
	r.must(r.backend.Start(r.ctx, l))
	r.awaitSightings(2)
	r.watch(r.backend, l.Processes(), isRunning)
	r.must(r.reopen().Stop(r.ctx, stopped[0]))
	if s := r.watch(r.backend, stopped, cluster.State.Ended)[0]; s.State != cluster.Stopped {
		r.Errorf("got %+v, want it stopped", s)
	}
	r.awaitSIGTERM(1)
	r.must(r.backend.Stop(r.ctx, stopped[0]))
	r.watch(r.backend, spared, isRunning)
}

func testRemove(r *trial) {
	first, second := r.probes(1, 1, "wait"), r.probes(2, 1, "0")
	r.must(r.backend.Start(r.ctx, first))
	r.awaitSightings(1)
	r.must(r.reopen().Remove(r.ctx, r.ref))
	r.awaitSIGTERM(0)
	r.must(r.backend.Start(r.ctx, second))
	if s := r.watch(r.backend, second.Processes(), cluster.State.Ended)[0]; s.State != cluster.Done || len(r.sightings()) != 2 {
		r.Errorf("got %+v after %d runs, want it done after 2", s, len(r.sightings()))
	}
}

func testUnknown(r *trial) {
	r.must(r.backend.Stop(r.ctx, cluster.Process{Job: r.ref, Launch: 9, Role: "probe"}))
	r.must(r.backend.Remove(r.ctx, r.ref))
	ended, cancel := context.WithCancel(r.ctx)
	cancel()
	for s, err := range r.backend.Watch(ended, r.ref) {
		if err == nil {
			r.Errorf("Watch yielded %+v for a job that it was never given", s)
		}
	}
}
