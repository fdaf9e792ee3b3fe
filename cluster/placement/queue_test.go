package placement_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster/placement"
)

// A line is a queue of named requests that remembers what it admitted.
type line struct {
	*testing.T
	pool    *placement.Pool
	queue   *placement.Queue[string]
	running map[string][]placement.Assignment
}

func newLine(t *testing.T, groups ...[]placement.Node) *line {
	t.Helper()
	pool := newPool(t, groups...)
	return &line{t, pool, placement.NewQueue[string](pool), map[string][]placement.Assignment{}}
}

func (l *line) push(name string, need res, priority int) *placement.Ticket[string] {
	l.Helper()
	r := placement.One(need)
	r.Priority = priority
	ticket, err := l.queue.Push(r, name)
	if err != nil {
		l.Fatal(err)
	}
	return ticket
}

func (l *line) finish(name string) { l.pool.Release(l.running[name]...) }

func (l *line) admits(want string) {
	l.Helper()
	var got []string
	for name, assignments, ok := l.queue.Next(); ok; name, assignments, ok = l.queue.Next() {
		got, l.running[name] = append(got, name), assignments
	}
	if !slices.Equal(got, strings.Fields(want)) {
		l.Fatalf("admitted %v, want [%s]", got, want)
	}
}

func TestQueueOrdersByPriorityThenArrival(t *testing.T) {
	l := newLine(t, nodesOf("n", 1, res{CPU: 100}))
	l.push("a", res{CPU: 1}, 0)
	l.push("b", res{CPU: 2}, 0)
	l.push("low", res{CPU: 1}, -1)
	l.push("c", res{CPU: 1}, 0)
	l.push("high", res{CPU: 1}, 1)
	l.admits("high a b c low")
}

func TestSmallRequestsDoNotStarveALargeOne(t *testing.T) {
	l := newLine(t, nodesOf("n", 1, res{CPU: 3}))
	for _, name := range []string{"a", "b", "c"} {
		l.push(name, res{}, 0)
	}
	l.push("large", res{CPU: 3}, 0)
	l.admits("a b c")
	l.push("d", res{}, 0)
	l.finish("a")
	l.admits("")
	l.push("e", res{CPU: 0.5}, 0)
	l.finish("b")
	l.admits("")
	l.finish("c")
	l.admits("large")
	l.finish("large")
	l.admits("d e")
}

func TestLaterRequestsUseWhatAWaitingOneCannot(t *testing.T) {
	l := newLine(t, nodesOf("cpu", 1, res{CPU: 1}), nodesOf("gpu", 1, res{CPU: 3, GPU: 1}))
	l.push("first", res{GPU: 0.5}, 0)
	l.push("trainer", res{CPU: 2, GPU: 1}, 0)
	l.push("share", res{GPU: 0.5}, 0)
	for _, name := range []string{"a", "b", "c"} {
		l.push(name, res{}, 0)
	}
	l.admits("first a b") // c would take a CPU that the trainer needs
	l.push("d", res{}, 0)
	l.finish("a")
	l.admits("c")
	l.finish("b")
	l.admits("d")
	l.finish("first")
	l.admits("trainer")
}

func TestCustomResourcesAreKeptForAWaitingRequest(t *testing.T) {
	licences := func(n float64) res { return res{Custom: map[string]float64{"licence": n}} }
	l := newLine(t, nodesOf("n", 1, licences(2)))
	l.push("a", licences(1), 0)
	l.push("both", licences(2), 0)
	l.push("b", licences(1), 0)
	l.admits("a")
	l.finish("a")
	l.admits("both")
}

func TestHigherPriorityPassesAWaitingRequest(t *testing.T) {
	l := newLine(t, nodesOf("n", 1, res{CPU: 2}))
	l.push("a", res{}, 0)
	l.push("large", res{CPU: 2}, 0)
	l.admits("a")
	l.push("urgent", res{}, 1)
	l.admits("urgent")
}

func TestCancel(t *testing.T) {
	l := newLine(t, nodesOf("n", 1, res{CPU: 3}))
	a := l.push("a", res{}, 0)
	large := l.push("large", res{CPU: 3}, 0)
	l.push("b", res{}, 0)
	c, d := l.push("c", res{}, 0), l.push("d", res{}, 0)
	l.admits("a")
	if l.queue.Cancel(a) || !l.queue.Cancel(c) || !l.queue.Cancel(d) || !l.queue.Cancel(large) || l.queue.Cancel(large) {
		t.Error("Cancel misreports whether a request was waiting")
	}
	l.push("e", res{}, 0)
	if got := l.queue.Len(); got != 2 {
		t.Errorf("%d wait, want 2", got)
	}
	l.admits("b e")
}

func TestQueueWaitsForACordonedNode(t *testing.T) {
	l := newLine(t, nodesOf("n", 1, res{CPU: 1}))
	l.pool.Cordon("n0")
	l.push("a", res{}, 0)
	l.admits("")
	l.pool.Uncordon("n0")
	l.admits("a")
}
