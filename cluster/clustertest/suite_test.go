package clustertest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheFakeConforms(t *testing.T) {
	for _, requeue := range []bool{false, true} {
		t.Run(fmt.Sprint("requeue=", requeue), func(t *testing.T) {
			b := clustertest.New(clustertest.Options{Requeue: requeue})
			t.Cleanup(func() { _ = b.Close() })
			clustertest.TestBackend(t, func(*testing.T) cluster.Backend { return b }, clustertest.SuiteOptions{
				Resources: cluster.Resources{CPU: 0.1}, MemoryLimit: 1 << 30,
				Preempt: func(_ context.Context, s cluster.Status) error {
					if b.Inject(clustertest.Fault{Kind: clustertest.Preempt, Role: s.Role, Rank: s.Index}) != 1 {
						return errors.New("not one process was struck")
					}
					return nil
				},
			})
		})
	}
}
