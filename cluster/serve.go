package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/millrace/millrace/cluster/internal/sim"
	"github.com/millrace/millrace/internal/shareddir"
)

// envLaunch holds the number of a worker's launch. A process that has it is a worker.
const envLaunch = "MILLRACE_LAUNCH"

// ServeIfWorker returns at once in a program that a user started. In a copy that a backend started, it does the
// worker's share of the job and exits. Call it first in main or TestMain, before flags are parsed, with every task
// that the program submits.
func ServeIfWorker(tasks ...AnyTask) {
	served := make([]*task, len(tasks))
	for i, t := range tasks {
		served[i] = t.untyped()
		for _, other := range served[:i] {
			if other != served[i] && other.err == nil && other.signature.Name == served[i].signature.Name {
				other.err = fmt.Errorf("cluster: two tasks are named %q", other.signature.Name)
				served[i].err = other.err
			}
		}
		served[i].served.Store(true)
	}
	if os.Getenv(envLaunch) == "" {
		return
	}
	err := serveProcess(served)
	if err == nil {
		os.Exit(0)
	}
	fmt.Fprintln(os.Stderr, "cluster: worker:", err)
	exit, _ := errors.AsType[exitError](err)
	os.Exit(cmp.Or(exit.code, 1))
}

func serveProcess(tasks []*task) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	launch, errLaunch := strconv.Atoi(os.Getenv(envLaunch))
	index, errIndex := strconv.Atoi(os.Getenv(EnvIndex))
	hostname, _ := os.Hostname()
	// What a task starts, even this same binary, is not a worker.
	if err := errors.Join(errLaunch, errIndex, os.Unsetenv(envLaunch)); err != nil {
		return fmt.Errorf("reading %s and %s: %w", envLaunch, EnvIndex, err)
	}
	s := &session{
		store:   store{shareddir.Disk(os.Getenv(EnvDir))},
		process: Process{Launch: launch, Role: os.Getenv(EnvRole), Index: index},
		node:    cmp.Or(os.Getenv(EnvNode), hostname),
		host:    cmp.Or(os.Getenv(EnvHost), hostname),
	}
	if err := s.captureOutput(); err != nil {
		return exitStatus(ctx, err)
	}
	return s.serve(ctx, tasks)
}

// captureOutput sends all that the process prints, the runtime's last words included, to its log.
func (s *session) captureOutput() error {
	log, err := s.logFile()
	if err != nil {
		return fmt.Errorf("%w (is the job directory on storage that this node shares?)", err)
	}
	fd := int(log.(*os.File).Fd())
	return errors.Join(unix.Dup2(fd, unix.Stdout), unix.Dup2(fd, unix.Stderr))
}

// simulate returns the [Launch.Run] of a job.
func simulate(backend Backend, dir store, tasks []*task) func(context.Context, Process) error {
	return func(ctx context.Context, p Process) error {
		s := &session{store: dir, process: p, host: "127.0.0.1", scratch: sim.Scratch(backend)}
		if simulated, ok := sim.From(ctx); ok {
			s.store, s.node = store{dir.WithFault(simulated.Fault)}, simulated.Node
		}
		err := s.serve(ctx, tasks)
		return errors.Join(err, s.closeLog())
	}
}
