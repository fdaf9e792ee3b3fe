package clustertest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/sim"
	"github.com/millrace/millrace/internal/shareddir"
)

// This file holds what the suite's processes run.

// ServeIfWorker is [cluster.ServeIfWorker] for a binary that calls [TestBackend] or [Scale] on a backend with real
// processes. It serves their tasks beside the caller's.
func ServeIfWorker(tasks ...cluster.AnyTask) {
	if orders := os.Getenv(envProbe); orders != "" {
		os.Exit(runProbeProcess(orders))
	}
	own := suiteTasks()
	cluster.ServeIfWorker(append([]cluster.AnyTask{own.step, own.member, own.command, own.node}, tasks...)...)
}

const (
	envProbe = "MILLRACE_PROBE" // the exit status of a probe, "wait" for SIGTERM, or "echo"
	envText  = "MILLRACE_PROBE_TEXT"
	// awkward must come through any script, template or manifest as it is.
	awkward = `a b  'c' "d" $(HOME) $HOME ${HOME} \ ; # * é`
)

// A sighting is a probe's account of itself. A probe is a bare process that is no worker.
type sighting struct {
	Role, Index, Text string
	Args              []string
}

func runProbeProcess(orders string) int {
	if orders == "echo" {
		fmt.Println(os.Getenv("MILLRACE_INPUT"), os.Args[1])
		return 0
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	seen := sighting{os.Getenv(cluster.EnvRole), os.Getenv(cluster.EnvIndex), os.Getenv(envText), os.Args[1:]}
	return runProbe(ctx, shareddir.Disk(os.Getenv(cluster.EnvDir)), seen, orders)
}

func runProbe(ctx context.Context, dir *shareddir.Dir, seen sighting, orders string) int {
	data, err := json.Marshal(seen)
	if err == nil {
		err = dir.Commit("sightings/"+rand.Text(), data)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		return 99
	}
	if code, err := strconv.Atoi(orders); err == nil {
		return code
	}
	<-ctx.Done()
	if dir.Commit("terminated/"+seen.Index, nil) != nil {
		return 99
	}
	return cluster.ExitTerminated
}

type exitCode int //nolint:errname // It is named for what it holds.

func (c exitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }
func (c exitCode) ExitCode() int { return int(c) }

type tasks struct {
	step    *cluster.Task[step, trace]
	member  *cluster.Task[part, report]
	command *cluster.Task[cluster.Command, []byte]
	node    *cluster.Task[int, string]
}

var suiteTasks = sync.OnceValue(func() tasks {
	return tasks{
		cluster.NewTask("clustertest-step", runStep),
		cluster.NewTask("clustertest-member", runPart),
		cluster.NewTask("clustertest-command", runCommand),
		cluster.NewTask("clustertest-node", runNode),
	}
})

// step is an input that says how to treat it.
type step struct {
	N       int
	Fail    int    // so many attempts return an error
	Crash   bool   // every attempt takes the process down
	Hog     int64  // the first attempt takes so many bytes
	Gate    string // waits for this file in the suite's signal directory
	Signals string
}

// trace is what a step saw.
type trace struct {
	Square, Attempt, Runs int
	Node                  string
}

func runStep(ctx context.Context, s step) (trace, error) {
	w := cluster.Self(ctx)
	// The checkpoint counts all runs, even those that were not charged.
	runs, err := w.Load("runs")
	if runs = append(runs, 0); err == nil {
		err = w.Save("runs", runs)
	}
	switch {
	case err != nil:
		return trace{}, err
	case w.Attempt <= s.Fail:
		return trace{}, errors.New("planted error")
	case s.Crash:
		return trace{}, crash(ctx)
	case s.Hog > 0 && len(runs) == 1:
		return trace{}, hog(ctx, s.Hog)
	}
	fmt.Fprintf(w.Log(), "ran step %d\n", s.N)
	return trace{Square: s.N * s.N, Attempt: w.Attempt, Runs: len(runs), Node: w.Node}, pass(ctx, s.Signals, s.Gate)
}

// pass says that the task has reached a gate, and waits for the suite to open it.
func pass(ctx context.Context, signals, gate string) error {
	if gate == "" {
		return nil
	}
	dir := shareddir.Disk(signals)
	if simulated, ok := sim.From(ctx); ok {
		dir = simulated.Root.Sub(signals)
	}
	if err := dir.Replace("reached-"+gate, nil); err != nil {
		return err
	}
	return shareddir.Poll(ctx, 100*time.Millisecond, func() (bool, error) { return dir.Exists("open-" + gate) })
}

func crash(ctx context.Context) error {
	simulated, ok := sim.From(ctx)
	if !ok {
		go panic("planted crash")
	} else {
		simulated.Die(false)
	}
	<-ctx.Done()
	return ctx.Err()
}

func hog(ctx context.Context, bytes int64) error {
	var held []byte
	if simulated, ok := sim.From(ctx); ok {
		simulated.Die(true)
	} else {
		held = make([]byte, bytes)
	}
	for i := 0; i < len(held); i += 4096 {
		held[i] = 1
	}
	<-ctx.Done()
	runtime.KeepAlive(held)
	return ctx.Err()
}

// part is a member's input.
type part struct {
	Server        bool
	CrashOnce     bool // rank 1 takes its process down in the first attempt
	Gate, Signals string
}

// report is what a member saw.
type report struct {
	Rank, Ranks, Attempt int
	Servers              []string // their addresses
	Saved                bool     // an earlier attempt had left a checkpoint
}

func runPart(ctx context.Context, p part) (report, error) {
	w := cluster.Self(ctx)
	saved, errLoad := w.Load("mark")
	r := report{Rank: w.Rank, Ranks: w.Ranks, Attempt: w.Attempt, Saved: saved != nil}
	if err := errors.Join(errLoad, w.Save("mark", []byte{1})); err != nil {
		return r, err
	}
	if p.Server {
		if err := w.Ready(fmt.Sprint("server-", w.Rank)); err != nil {
			return r, err
		}
		<-ctx.Done()
		return r, ctx.Err()
	}
	servers, err := w.Peers(ctx, "server")
	if err != nil {
		return r, err
	}
	for _, s := range servers {
		r.Servers = append(r.Servers, s.Address)
	}
	if err := w.Barrier(ctx); err != nil {
		return r, err
	}
	if p.CrashOnce && w.Rank == 1 && w.Attempt == 1 {
		return r, crash(ctx)
	}
	if err := pass(ctx, p.Signals, p.Gate); err != nil {
		return r, err
	}
	return r, w.Barrier(ctx)
}
