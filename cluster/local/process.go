package local

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/engine"
	"github.com/millrace/millrace/cluster/internal/janitor"
	"github.com/millrace/millrace/cluster/internal/offsite"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/cgroup"
)

// run takes one process from its start until nothing is left of it.
func (b *Backend) run(ctx context.Context, r *engine.Run) engine.End {
	// Linux sends the parent-death signal when the thread that started the child ends, so this one must last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	scratch, err := filepath.Abs(filepath.Join(os.TempDir(), "millrace-"+rand.Text()[:10]))
	if err != nil {
		return notStarted(err)
	}
	sweeper := janitor.Hire(scratch)
	defer func() {
		if err := sweeper.Sweep(); err != nil {
			b.memory.logger.Warn("could not remove a process's files", "error", err)
		}
	}()
	output, err := openOutput(scratch)
	if err != nil {
		return notStarted(err)
	}
	defer output.Close()

	cmd := exec.CommandContext(ctx, r.Launch.Command[0], r.Launch.Command[1:]...)
	cmd.Env = slices.Concat(os.Environ(), environment(r, scratch))
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr, cmd.WaitDelay = output, output, attributes(), b.grace
	cmd.Cancel = func() error { // A process that is suspended would not hear the first.
		return errors.Join(syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM), syscall.Kill(-cmd.Process.Pid, syscall.SIGCONT))
	}
	group := cgroup.Self()
	killsBefore, _ := group.OOMKills() // Where nothing counts them, both counts are zero.
	if err := cmd.Start(); err != nil {
		return notStarted(err)
	}
	sweeper.Follow(cmd.Process.Pid)
	release := b.memory.guard(r, cmd.Process)
	r.Started()
	err = cmd.Wait()
	shortage := release()
	if cmd.ProcessState == nil {
		return engine.End{State: cluster.Lost, Reason: err.Error()}
	}

	end := endOf(cmd.ProcessState)
	switch kills, _ := group.OOMKills(); {
	case end.State == cluster.Lost && shortage != "":
		end.State, end.Reason = cluster.OutOfMemory, shortage
	case end.State == cluster.Lost && kills > killsBefore:
		end.State, end.Reason = cluster.OutOfMemory, "the kernel killed it for lack of memory"
	case end.State == cluster.Failed:
		end.Reason = strings.TrimSpace(end.Reason + excerpt(output))
	}
	return end
}

// openOutput makes the scratch directory, and returns a file without a name for what the process prints.
func openOutput(scratch string) (*os.File, error) {
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(scratch, "output")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func environment(r *engine.Run, scratch string) []string {
	env := []string{"TMPDIR=" + scratch, "CUDA_VISIBLE_DEVICES=" + r.VisibleDevices()}
	need := r.Need
	// A guess at a worker's share would have it collect garbage all the time if it rightly needs more.
	if need.Memory == 0 && os.Getenv("GOMEMLIMIT") == "" {
		need.Memory = r.Node.MemoryLimit()
	}
	return slices.Concat(env, offsite.Env(*r.Launch, placement.Role{Name: r.Role, Resources: need}), []string{
		cluster.EnvIndex + "=" + strconv.Itoa(r.Index), cluster.EnvNode + "=" + r.Node.Name, cluster.EnvHost + "=127.0.0.1",
	})
}

// notStarted tells a machine that is short of something just now from a command that cannot run.
func notStarted(err error) engine.End {
	for _, passing := range []error{syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE, syscall.ETXTBSY} {
		if errors.Is(err, passing) {
			return engine.End{State: cluster.Failed, Reason: err.Error()}
		}
	}
	return engine.End{State: cluster.Rejected, Reason: err.Error()}
}

func endOf(state *os.ProcessState) engine.End {
	end := engine.End{State: cluster.Failed, ExitCode: state.ExitCode()}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		end.ExitCode, end.Reason = 128+int(status.Signal()), state.String()
	}
	switch end.ExitCode {
	case 0:
		end.State = cluster.Done
	case cluster.ExitTerminated:
		end.State = cluster.Preempted
	case 128 + int(syscall.SIGKILL):
		end.State = cluster.Lost
	}
	return end
}

// excerpt quotes the start of what a process printed. A worker prints here only until it has opened its log.
func excerpt(output *os.File) string {
	text := make([]byte, 400)
	n, _ := output.ReadAt(text, 0) // It only adds detail.
	if text = bytes.TrimSpace(text[:n]); len(text) == 0 {
		return ""
	}
	return fmt.Sprintf(" it printed %q", text)
}
