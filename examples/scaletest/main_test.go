package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/examples/internal/cli/clitest"
)

func TestMain(m *testing.M) {
	clustertest.ServeIfWorker()
	os.Exit(m.Run())
}

type output struct {
	Ready     int     `json:"groups_ready"`
	Completed int     `json:"groups_completed"`
	Rate      float64 `json:"placements_per_second"`
	Simulated bool
	Seconds   struct{ P50, P90, P99 float64 } `json:"ready_seconds"`
}

func scaletest(t *testing.T, status int, args ...string) output {
	t.Helper()
	return clitest.JSON[output](t, program, status, args...)
}

func TestPreloadingShortensTheSimulatedWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		junit := filepath.Join(t.TempDir(), "scale.xml")
		args := []string{"-groups", "100", "-rate", "50", "-pull", "1m"}
		cold, warm := scaletest(t, cli.Passed, append(args, "-junit", junit)...), scaletest(t, cli.Passed, append(args, "-preload")...)
		if s := cold.Seconds; cold.Ready != 100 || cold.Completed != 100 || !cold.Simulated || cold.Rate < 200 || s.P50 < 30 || s.P90 < s.P50 || s.P99 < s.P90 {
			t.Errorf("without preloading: %+v", cold)
		}
		if warm.Completed != 100 || warm.Seconds.P99 > 1 {
			t.Errorf("with preloading: %+v", warm)
		}
		if xml, err := os.ReadFile(junit); err != nil || bytes.Count(xml, []byte("<testcase")) != 100 || !bytes.Contains(xml, []byte("simulated")) {
			t.Errorf("the JUnit file has %.300s, error %v", xml, err)
		}
	})
}

func TestGroupsThatDoNotFitSoonMissTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		if out := scaletest(t, cli.Failed, "-groups", "10", "-nodes", "2"); out.Ready != 8 || time.Since(began) > 30*time.Second {
			t.Errorf("got %+v after %v", out, time.Since(began))
		}
	})
}

func TestRealProcessesAreMeasured(t *testing.T) {
	dir := t.TempDir()
	out := scaletest(t, cli.Passed, "-groups", "3", "-backend", "local", "-dir", dir)
	if left, err := os.ReadDir(dir); out.Completed != 3 || out.Simulated || err != nil || len(left) > 0 {
		t.Errorf("got %+v, with %v left, error %v", out, left, err)
	}
}

func TestBadUsage(t *testing.T) {
	for _, args := range []string{"-groups 0", "-rate NaN", "-cpu 5", "-until soon", "-backend local -preload", "-backend slurm -nodes 3", "-slurm-account lab"} {
		scaletest(t, cli.BadUsage, strings.Fields(args)...)
	}
}

func TestASimulationThatWouldBeKilledForMemoryIsRefused(t *testing.T) {
	if err := checkMemory(1000, 512<<20); err != nil {
		t.Error(err)
	}
	if err := checkMemory(5000, 512<<20); err == nil || !strings.Contains(err.Error(), "-groups 1365 or fewer") {
		t.Error(err)
	}
}

func TestCtrlCEndsASimulation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got := program.Exec(ctx, []string{"-groups", "1000"}, t.Output(), t.Output()); got != cli.Interrupted {
		t.Errorf("exit status %d", got)
	}
}
