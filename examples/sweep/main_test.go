package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/examples/internal/cli/clitest"
	"github.com/millrace/millrace/internal/proctree"
)

// envMain makes the test binary the program.
const envMain = "SWEEP_TEST_MAIN"

func TestMain(m *testing.M) {
	if cluster.ServeIfWorker(count); os.Getenv(envMain) != "" {
		main()
	}
	os.Exit(m.Run())
}

type output struct {
	Primes      int64
	Attempts    int
	Preemptions int
	Rate        float64 `json:"inputs_per_second"`
	Resumed     int     `json:"inputs_resumed"`
	Error       string
}

func sweep(t *testing.T, status int, args ...string) output {
	t.Helper()
	return clitest.JSON[output](t, program, status, args...)
}

func TestTheSieveAgreesWithAPrimalityTest(t *testing.T) {
	for _, s := range append(spans(60, 70), span{0, 5000}, span{24, 50}, span{49, 50}, span{1e12 - 500, 1e12 + 500}) {
		var want int64
		for n := s.From; n < s.To; n++ {
			if big.NewInt(n).ProbablyPrime(0) {
				want++
			}
		}
		if got, err := countPrimes(t.Context(), s); got != want || err != nil {
			t.Errorf("%v: got %d, %v; want %d", s, got, err, want)
		}
	}
}

func TestCountsDoNotDependOnHowTheWorkIsCut(t *testing.T) {
	for want, args := range map[int64]string{
		0: "-below 2 -inputs 5", 1: "-below 3 -inputs 1", 25: "-below 101 -inputs 300 -chunk 7", 664579: "-below 10_000_000 -inputs 13 -workers 1 -memory 1GiB",
	} {
		if out := sweep(t, cli.Passed, strings.Fields(args)...); out.Primes != want || out.Attempts < 1 || out.Rate <= 0 {
			t.Errorf("%s: got %+v, want %d", args, out, want)
		}
	}
}

func TestADirectoryResumesItsOwnJobOnly(t *testing.T) {
	args := []string{"-inputs", "10", "-dir", filepath.Join(t.TempDir(), "prime é")}
	first, second := sweep(t, cli.Passed, append(args, "-below", "1000")...), sweep(t, cli.Passed, append(args, "-below", "1000")...)
	if second.Primes != 168 || second.Resumed != 10 || second.Attempts != first.Attempts {
		t.Errorf("got %+v and then %+v", first, second)
	}
	if out := sweep(t, cli.BadUsage, append(args, "-below", "2000")...); !strings.Contains(out.Error, "other inputs") {
		t.Errorf("got %+v", out)
	}
}

func TestBadUsage(t *testing.T) {
	for _, args := range []string{
		"-inputs 0", "-below -1", "-chunk -1", "-detach", "-backend mesos", "-memory 100TiB", "-dir /dev/null/job",
		"-memory 512", "-memory 1,5MiB", "-below 1.5", "-below 1e30", "-below 1,000",
	} {
		if out := sweep(t, cli.BadUsage, strings.Fields(args)...); out.Error == "" {
			t.Errorf("%s: no error", args)
		}
	}
}

func TestTheBoundIsReadAsPeopleWriteIt(t *testing.T) {
	for _, text := range []string{"2500", "02500", "2_500", "2.5e3"} {
		var n number
		if err := n.Set(text); err != nil || n != 2500 {
			t.Errorf("%s is read as %d: %v", text, n, err)
		}
	}
}

var killRuns = flag.Int("kill-runs", 2, "how many sweeps to run under random kills")

// workersOf returns the workers among a driver's children. It goes by their environment, because a child that has yet
// to exec has the driver's name and shares its memory, so that a signal meant for it could end the driver.
func workersOf(driver int) (pids []int) {
	processes, _ := proctree.New(driver).Processes() // A driver that has ended has none.
	for _, p := range processes {
		env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID))
		if p.Parent == driver && bytes.Contains(env, []byte(cluster.EnvIndex+"=")) {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

func TestTheCountIsRightThroughRandomKills(t *testing.T) {
	if testing.Short() {
		t.Skip("the sieve is slow under the race detector")
	} else if runtime.GOOS != "linux" {
		t.Skip("workers are found through /proc")
	}
	var driverKills, workerKills, preemptions int
	for run := 0; run < *killRuns || driverKills == 0 || workerKills == 0; run++ {
		if run > *killRuns+20 {
			t.Fatalf("only %d drivers and %d workers were killed", driverKills, workerKills)
		}
		random, dir := rand.New(rand.NewPCG(uint64(run), 0)), t.TempDir()
		args := []string{"-below", "1000000000", "-inputs", "2000", "-chunk", fmt.Sprint(random.IntN(50)), "-dir", dir, "-json"}
		// Each driver, and each of its workers, is given longer than the last, so that even a slow machine gets to the end.
		for life := 40 * time.Millisecond; ; life *= 2 {
			ctx, cancel := context.WithTimeout(t.Context(), upTo(random, life))
			stdout, killed, err := harass(ctx, args, random, life/8)
			workerKills += killed
			timedOut := ctx.Err() != nil
			if cancel(); err != nil && timedOut {
				driverKills++
				continue
			}
			var out output
			if err != nil || json.Unmarshal(stdout, &out) != nil || out.Primes != 50847534 {
				t.Fatalf("run %d: got %s, %v", run, stdout, err)
			}
			preemptions += out.Preemptions
			break
		}
	}
	t.Logf("%d runs were right, with %d drivers and %d workers killed; %d inputs were interrupted", *killRuns, driverKills, workerKills, preemptions)
}

func upTo(random *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(longest)))
}

// harass runs the program until ctx ends, and meanwhile kills its workers, at most a pause apart.
func harass(ctx context.Context, args []string, random *rand.Rand, pause time.Duration) (output []byte, killed int, err error) {
	var stdout, stderr bytes.Buffer
	driver := exec.CommandContext(ctx, os.Args[0], args...)
	driver.Env, driver.Stdout, driver.Stderr = append(os.Environ(), envMain+"=1"), &stdout, &stderr
	if err := driver.Start(); err != nil {
		return nil, 0, err
	}
	done := make(chan error)
	go func() { done <- driver.Wait() }()
	for {
		select {
		case err := <-done:
			if err != nil {
				err = fmt.Errorf("%w: %s", err, &stderr)
			}
			return stdout.Bytes(), killed, err
		case <-time.After(upTo(random, pause)):
		}
		signal := []syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM}[random.IntN(3)]
		if pids := workersOf(driver.Process.Pid); len(pids) > 0 && syscall.Kill(pids[random.IntN(len(pids))], signal) == nil {
			killed++
		}
	}
}
