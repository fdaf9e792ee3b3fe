package mergetest_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/merge/mergetest"
)

func Example() {
	ctx := context.Background()
	add := func(a, b int) (int, error) { return a + b, nil }
	errPreempted := errors.New("preempted")

	in := mergetest.NewInput(1, 2, 3, 4)
	in.Break(2, errPreempted)
	opts := merge.Options{Store: new(mergetest.Store), Checkpoint: "sum"}

	fmt.Println(merge.Reduce(ctx, in, add, opts))
	fmt.Println(merge.Reduce(ctx, in, add, opts))
	fmt.Println(in.Reads(), "reads")
	// Output:
	// 0 merge: covered 2 of 4 items, then stopped: reading the input: preempted
	// 10 <nil>
	// 4 reads
}
