package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// commandTimeout is well above the time that Slurm's commands spend retrying a
// controller that does not answer.
const commandTimeout = 5 * time.Minute

// run runs one of Slurm's commands, and returns its standard output.
func run(ctx context.Context, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, fmt.Errorf("no answer in %v", commandTimeout))
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), misleads)
	if name != "sbatch" { // whose environment the job inherits
		cmd.Env = append(cmd.Env, "SLURM_TIME_FORMAT=%s")
	}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	err := cmd.Run()
	switch said := strings.Join(strings.Fields(stderr.String()), " "); {
	case err == nil:
		return stdout.String(), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s: %w", name, context.Cause(ctx))
	case said != "":
		return "", errors.New(name + ": " + strings.TrimPrefix(said, name+": "))
	default:
		return "", fmt.Errorf("%s: %w", name, err)
	}
}

// misleads reports whether a variable would change what a command prints or
// acts on, or would carry the driver's own allocation into a new job. Those that
// find the cluster stay, and so do a site's defaults for sbatch.
func misleads(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	switch name {
	case "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS":
		return false
	case "SBATCH_ARRAY_INX", "SBATCH_WAIT", "SBATCH_NO_REQUEUE", "SBATCH_ERROR", "SBATCH_INPUT", "CUDA_VISIBLE_DEVICES":
		return true
	}
	prefix, _, _ := strings.Cut(name, "_")
	return slices.Contains([]string{"SLURM", "SLURMD", "SRUN", "SQUEUE", "SINFO", "SCANCEL"}, prefix)
}

// format returns the argument of --Format that prints the fields whole, each
// followed by a bar. That form has stayed the same over Slurm's releases, and
// its JSON has not.
func format(fields ...string) string { return "--Format=" + strings.Join(fields, ":|,") + ":|" }

// table splits what format printed into rows of n fields, of which only the last may hold a bar. It passes over other
// lines, such as the "CLUSTER:" heading of a multi-cluster site.
func table(output string, n int) (rows [][]string) {
	for line := range strings.Lines(output) {
		if fields := strings.SplitN(strings.TrimSuffix(strings.TrimSpace(line), "|"), "|", n); len(fields) == n {
			rows = append(rows, fields)
		}
	}
	return rows
}

// scancel cancels jobs or array elements, if Slurm still has them.
func scancel(ctx context.Context, targets ...string) error {
	for batch := range slices.Chunk(targets, 1000) {
		_, err := run(ctx, "scancel", append([]string{"--quiet"}, batch...)...)
		if err != nil && !strings.Contains(err.Error(), "Invalid job id") {
			return err
		}
	}
	return nil
}
