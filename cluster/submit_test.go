package cluster_test

import (
	"context"
	"errors"
	"testing"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
)

// A noisy input calls a function when it is encoded.
type noisy struct{ encoded func() }

func (n noisy) MarshalBinary() ([]byte, error) {
	n.encoded()
	return nil, nil
}

func (*noisy) UnmarshalBinary([]byte) error { return nil }

func TestSubmitStopsEncodingWhenItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	task := cluster.NewTask("noisy", func(context.Context, noisy) (int, error) { return 0, nil })
	inputs := []noisy{{cancel}, {func() { t.Error("an input was encoded after the end") }}}
	if _, err := cluster.Submit(ctx, newFake(t, clustertest.Options{}), task, inputs, cluster.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
