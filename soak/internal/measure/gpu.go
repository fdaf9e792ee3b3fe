package measure

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

const smiProgram = "nvidia-smi"

// HasGPU says whether nvidia-smi is installed.
func HasGPU() bool {
	_, err := exec.LookPath(smiProgram)
	return err == nil
}

// GPUByPID returns the bytes of GPU memory that each process holds, over all devices.
// The PIDs are the host's, so inside a container they match nothing.
func GPUByPID(ctx context.Context) (map[int]float64, error) {
	return querySMI(ctx, "--query-compute-apps=pid,used_memory")
}

// GPUFree returns the free bytes of the fullest device.
func GPUFree(ctx context.Context) (float64, error) {
	devices, err := querySMI(ctx, "--query-gpu=index,memory.free")
	if err != nil {
		return 0, err
	}
	least := -1.0
	for _, free := range devices {
		if least < 0 || free < least {
			least = free
		}
	}
	if least < 0 {
		return 0, errors.ErrUnsupported
	}
	return least, nil
}

// querySMI sums lines of "id, MiB" by id. It leaves out those that say "[N/A]".
func querySMI(ctx context.Context, query string) (map[int]float64, error) {
	cmd := exec.CommandContext(ctx, smiProgram, query, "--format=csv,noheader,nounits")
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && (exit.ExitCode() == noDevice || exit.ExitCode() == noDriver) {
		err = errors.ErrUnsupported
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %.200s", smiProgram, err, strings.TrimSpace(string(out)))
	}
	bytes := map[int]float64{}
	for line := range strings.Lines(string(out)) {
		var id int
		var mib float64
		if _, err := fmt.Sscanf(line, "%d, %f", &id, &mib); err == nil {
			bytes[id] += mib * (1 << 20)
		}
	}
	return bytes, nil
}

// Exit statuses, from the manual of nvidia-smi.
const (
	noDevice = 6
	noDriver = 9
)
