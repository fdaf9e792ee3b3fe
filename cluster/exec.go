package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/millrace/millrace/cluster/internal/sim"
	"github.com/millrace/millrace/internal/cgroup"
	"github.com/millrace/millrace/internal/shareddir"
)

// Command is a program to run with [Exec]. No shell sees its arguments.
type Command struct {
	// Args is the program, found on the worker's node, and its arguments.
	Args []string
	// Env holds KEY=value pairs to add to the worker's environment.
	Env []string
	// Dir is the working directory. Empty means the worker's.
	Dir string
	// Stdin is the program's standard input.
	Stdin []byte
	// State puts the path of [Worker.Dir] in MILLRACE_STATE.
	State bool
	// Port is for a server, which is ready once it accepts connections there. Zero means as soon as it has started.
	Port int
}

// Exec runs a command and returns its standard output, so NewTask("name", Exec) is a task for plain commands. A task
// may also call it. Standard error goes to the worker's log, and so does a server's output. Any exit status but 0 is a
// failure, and a program that is not found a permanent one. When ctx ends, the program is sent SIGTERM. What it
// has started is killed soon after it ends.
//
// The program finds what [Self] would tell it in MILLRACE_ROLE, _RANK, _RANKS, _INPUT, _ATTEMPT, _NODE and _HOST. In a
// group, MILLRACE_HOSTS_NAME lists the hosts of the role NAME by rank, with commas between.
func Exec(ctx context.Context, c Command) ([]byte, error) {
	w := Self(ctx)
	if w == nil {
		return nil, errors.New("cluster: Exec needs the context of a task")
	}
	if len(c.Args) == 0 {
		return nil, Permanent(errors.New("the command has no program"))
	}
	env, err := w.environ(c)
	if err != nil {
		return nil, err
	}
	output := &limitedBuffer{}
	var stdout io.Writer = output
	server := w.session.job.Roles[w.session.role].Server
	if server {
		stdout = w.Log()
	}
	simulated, isSimulated := sim.From(ctx)
	started := func(ctx context.Context) error {
		if !server {
			return nil
		}
		return w.announce(ctx, c.Port, !isSimulated)
	}
	if isSimulated {
		if err = started(ctx); err == nil {
			err = simulated.Exec(ctx, c.Args, env, bytes.NewReader(c.Stdin), stdout)
		}
	} else {
		err = c.run(ctx, env, stdout, w.Log(), started)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case output.overflowed:
		return nil, Permanent(fmt.Errorf("%s printed more than the 1 GiB that a result may have", c.Args[0]))
	case err != nil:
		return nil, fmt.Errorf("%s: %w", c.Args[0], err)
	}
	return output.data, nil
}

func (w *Worker) environ(c Command) ([]string, error) {
	env := []string{
		EnvRole + "=" + w.Role, EnvNode + "=" + w.Node, EnvHost + "=" + w.Host,
		fmt.Sprint("MILLRACE_RANK=", w.Rank), fmt.Sprint("MILLRACE_RANKS=", w.Ranks),
		fmt.Sprint("MILLRACE_INPUT=", w.Input), fmt.Sprint("MILLRACE_ATTEMPT=", w.Attempt),
	}
	if c.State {
		dir, err := w.Dir()
		if err != nil {
			return nil, err
		}
		env = append(env, "MILLRACE_STATE="+dir)
	}
	if w.seat == nil {
		return append(env, c.Env...), nil
	}
	for _, role := range w.session.job.Roles {
		hosts := make([]string, role.Count)
		for rank := range hosts {
			peer, err := readRecord[Peer](w.session.store, seatName(w.seat.round, role.First+rank))
			if peer == nil {
				return nil, cmp.Or(err, errRunEnded)
			}
			hosts[rank] = peer.Host
		}
		name := strings.ToUpper(strings.ReplaceAll(role.Name, "-", "_"))
		env = append(env, "MILLRACE_HOSTS_"+name+"="+strings.Join(hosts, ","))
	}
	return append(env, c.Env...), nil
}

// announce reports a server ready, if probe is set only once its port accepts connections.
func (w *Worker) announce(ctx context.Context, port int, probe bool) error {
	if port == 0 {
		return w.Ready(w.Host)
	}
	address := net.JoinHostPort(w.Host, strconv.Itoa(port))
	if err := shareddir.Poll(ctx, longestPoll, func() (bool, error) {
		if !probe {
			return true, nil
		}
		conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil, nil
	}); err != nil {
		return err
	}
	return w.Ready(address)
}

// run runs the program, and started beside it.
func (c Command) run(ctx context.Context, env []string, stdout, log io.Writer, started func(context.Context) error) error {
	running, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	output, err := newTap(stdout)
	if err != nil {
		return err
	}
	var stderr tailBuffer
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Dir = c.Dir
	cmd.Env = append(cmd.Environ(), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.Stdin), output.program, io.MultiWriter(&stderr, log)
	// In a process group of its own, what the program starts ends with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = outputDelay
	group := cgroup.Self()
	killsBefore, _ := group.OOMKills() // Where nothing counts them, both counts are zero.
	if err := cmd.Start(); err != nil {
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
			err = Permanent(err)
		}
		_ = output.close(0) // nothing was written
		return err
	}
	waiting, waited := context.WithCancel(context.Background())
	var beside sync.WaitGroup
	beside.Go(func() {
		if err := started(running); err != nil {
			cancel(err)
		}
		<-running.Done()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) // As a rule nothing is left.
		_ = shareddir.Sleep(waiting, grace/2)
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	})
	delay := outputDelay
	if err = cmd.Wait(); errors.Is(err, exec.ErrWaitDelay) {
		err, delay = nil, 0
	}
	err = cmp.Or(err, output.close(delay))
	cause := context.Cause(running)
	cancel(nil)
	waited()
	beside.Wait()
	if err == nil || cause != nil {
		return cause
	}

	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		switch status := exit.Sys().(syscall.WaitStatus); {
		case endedBy(status, syscall.SIGKILL):
			if kills, _ := group.OOMKills(); kills > killsBefore {
				return errOutOfMemory
			}
		case endedBy(status, syscall.SIGTERM): // An engine signals all processes, and the worker may hear of it last.
			_ = shareddir.Sleep(ctx, time.Second)
		}
	}
	if len(stderr) > 0 {
		err = fmt.Errorf("%w: %s", err, lastWords(stderr))
	}
	return err
}

// endedBy reports whether a signal ended a program, or the child that a shell was waiting for.
func endedBy(status syscall.WaitStatus, signal syscall.Signal) bool {
	return status.Signaled() && status.Signal() == signal || status.ExitStatus() == 128+int(signal)
}
