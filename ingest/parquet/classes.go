package parquet

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

// Classes returns the distinct values of a column of strings, sorted and without nulls, for [Options.Classes]. It
// reads that column of every file, and no other. Of opts it uses Path.
//
// Give the classes of the training set to the validation set too, so that their numbers agree.
func Classes(ctx context.Context, fsys fs.FS, column string, opts Options) ([]string, error) {
	type label struct{ Label *string }
	src, err := Open[label](ctx, fsys, Options{Path: opts.Path, Fields: map[string]string{"Label": column}})
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	classes := map[string]bool{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentRequests)
	for i, part := range src.Parts() {
		group.Go(func() error {
			seen := map[string]bool{}
			for record, err := range src.Read(ctx, i, 0, nil) {
				if err != nil {
					return fmt.Errorf("parquet: %s: %w", part.Name, err)
				}
				if name := record.Value.Label; name != nil && !seen[*name] {
					seen[strings.Clone(*name)] = true
				}
			}
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(classes, seen)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(classes)), nil
}

// classFiller fills an integer with the index of a string among classes.
func classFiller(t reflect.Type, c cell, classes []string) (filler, error) {
	indexes := make(map[string]int, len(classes))
	for i, name := range classes {
		if _, twice := indexes[name]; twice {
			return nil, fmt.Errorf("the classes of column %q have %q twice", c.path, name)
		}
		indexes[name] = i
	}
	if last := len(classes) - 1; t.Kind() <= reflect.Int64 && t.OverflowInt(int64(last)) ||
		t.Kind() > reflect.Int64 && t.OverflowUint(uint64(max(last, 0))) {
		return nil, fmt.Errorf("column %q has %d classes, which %v cannot number", c.path, len(classes), t)
	}
	return map[int]func(cell, map[string]int) filler{
		8: classIndex[int8], 16: classIndex[int16], 32: classIndex[int32], 64: classIndex[int64],
	}[t.Bits()](c, indexes), nil
}

func classIndex[T int8 | int16 | int32 | int64](c cell, indexes map[string]int) filler {
	return each(c, func(col *colfile.Block, i int) (T, error) {
		index, ok := indexes[string(col.Bytes[i])]
		if !ok {
			return 0, fmt.Errorf("%.100q is not among its %d classes", col.Bytes[i], len(indexes))
		}
		return T(index), nil
	})
}
