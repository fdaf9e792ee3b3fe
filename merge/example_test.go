package merge_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"testing/fstest"

	"github.com/millrace/millrace/merge"
)

func Example() {
	ctx := context.Background()
	square := func(_ context.Context, n int) (int, error) { return n * n, nil }
	add := func(a, b int) (int, error) { return a + b, nil }

	total, err := merge.MapReduce(ctx, merge.Range(0, 1_000_000), square, add, merge.Options{})
	fmt.Println(total, err)
	// Output: 333332833333500000 <nil>
}

func ExamplePartialError() {
	ctx := context.Background()
	parse := func(_ context.Context, s string) (int, error) { return strconv.Atoi(s) }
	add := func(a, b int) (int, error) { return a + b, nil }
	in := merge.Slice([]string{"1", "2", "three", "4"})

	_, err := merge.MapReduce(ctx, in, parse, add, merge.Options{Drop: 10})
	if partial, ok := errors.AsType[*merge.PartialError](err); ok {
		fmt.Println(partial.Value, partial.Covered, partial.Dropped[0].Name)
	}
	// Output: 7 [{0 2} {3 4}] item 2
}

func ExampleMap() {
	count := func(_ context.Context, s merge.Span) (string, error) {
		return fmt.Sprintf("%d from %d", s.Len(), s.Start), nil
	}
	for line, err := range merge.Map(context.Background(), merge.Spans(0, 25, 10), count, merge.Options{}) {
		fmt.Println(line, err)
	}
	// Output:
	// 10 from 0 <nil>
	// 10 from 10 <nil>
	// 5 from 20 <nil>
}

func ExampleFold() {
	tally := func(counts map[string]int, word string) (map[string]int, error) {
		counts[word]++
		return counts, nil
	}
	words := merge.Slice([]string{"to", "be", "or", "not", "to", "be"})
	fmt.Println(merge.Fold(context.Background(), words, map[string]int{}, tally, merge.Options{}))
	// Output: map[be:2 not:1 or:1 to:2] <nil>
}

func ExampleSorted() {
	chunks := merge.Slice([][]int{{1, 4}, {2, 3, 9}, {}, {5}})
	for n, err := range merge.Sorted(context.Background(), chunks, cmp.Compare, merge.Options{}) {
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Print(n, " ")
	}
	// Output: 1 2 3 4 5 9
}

func ExampleConcat() {
	parts := fstest.MapFS{"part-0": {Data: []byte("mill")}, "part-1": {Data: []byte("race\n")}}
	fmt.Println(merge.Concat(context.Background(), os.Stdout, parts, []string{"part-0", "part-1"}, merge.Options{}))
	// Output:
	// millrace
	// 9 <nil>
}
