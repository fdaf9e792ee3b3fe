package merge_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/internal/frame"
	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/merge/mergetest"
)

func TestKilledMergeGoesOnAndCountsNothingTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			in := mergetest.NewInput(upTo(60)...)
			in.Fail(rapid.IntRange(0, 59).Draw(t, "failed"), errBoom)
			label := func(_ context.Context, i int) (string, error) { time.Sleep(time.Second); return strconv.Itoa(i), nil }
			run := func(ctx context.Context, opts merge.Options) (string, error) {
				return merge.MapReduce(ctx, in, label, bracket, opts)
			}
			if rapid.Bool().Draw(t, "fold") {
				run = func(ctx context.Context, opts merge.Options) (string, error) {
					return merge.Fold(ctx, in, "", func(acc string, i int) (string, error) {
						s, _ := label(ctx, i)
						return bracket(acc, s)
					}, opts)
				}
			}
			_, err := run(t.Context(), merge.Options{Drop: 1})
			want := asPartial(t, err)

			store := new(mergetest.Store)
			for attempt := 0; ; attempt++ {
				opts := drawOptions(t)
				opts.Store, opts.Drop, opts.Checkpoint, opts.CheckpointEvery = store, 1, "ckpt", 1500*time.Millisecond
				ctx, cancel := context.WithCancel(t.Context())
				kill := time.AfterFunc(time.Duration(rapid.IntRange(3100, 5000).Draw(t, "life"))*time.Millisecond, func() {
					store.FailWrites(errors.New("killed"))
					cancel()
				})
				_, err := run(ctx, opts)
				kill.Stop()
				store.FailWrites(nil)
				killed := ctx.Err() != nil
				cancel()
				if got, ok := errors.AsType[*merge.PartialError](err); ok && got.Err == nil {
					if got.Value != want.Value || !slices.Equal(got.Covered, want.Covered) || got.Error() != want.Error() || len(store.Checkpoints()) > 0 {
						t.Fatalf("got %v, %v\nwant %v, %v", got.Value, got, want.Value, want)
					}
					return
				}
				if !killed || attempt > 60 {
					t.Fatalf("attempt %d: %v", attempt, err)
				}
			}
		})
	})
}

func TestCheckpointIsSavedWhileTheInputStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, store := mergetest.NewInput(upTo(100)...), new(mergetest.Store)
		release := in.Stall(90)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, func() { store.FailWrites(errBoom); cancel() })
		opts := merge.Options{Store: store, Checkpoint: "sum"}
		if _, err := merge.Reduce(ctx, in, add, opts); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		release()
		var last merge.Progress
		opts.Progress = func(p merge.Progress) { last = p }
		if got, err := merge.Reduce(t.Context(), in, add, opts); got != 4950 || err != nil || in.Reads() != 100 || last.Done != 100 {
			t.Errorf("got %d, %v, after %d reads, with progress %v", got, err, in.Reads(), last)
		}
	})
}

func letters() *mergetest.Input[string] {
	return mergetest.NewInput(strings.Split("abcdefghij", "")...)
}

// interrupted leaves at path a checkpoint of letters that has dropped c and reached h.
func interrupted(t *testing.T, path string) merge.Options {
	t.Helper()
	in, opts := letters(), merge.Options{Checkpoint: path, Drop: 1}
	in.Fail(2, errBoom)
	in.Break(7, io.ErrClosedPipe)
	if _, err := merge.Reduce(t.Context(), in, bracket, opts); !errors.Is(err, io.ErrClosedPipe) {
		t.Fatal(err)
	}
	return opts
}

func TestVersion1CheckpointOpens(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	in := letters()
	_, err := merge.Reduce(t.Context(), in, bracket, merge.Options{Checkpoint: filepath.Join(dir, "v1.checkpoint")})
	partial := asPartial(t, err)
	if partial.Value != "((((a b) d) ((e f) (g h))) (i j))" || partial.Dropped[0].Error() != "item 2: boom" || in.Reads() != 3 {
		t.Errorf("got %v, %v, after %d reads", partial.Value, err, in.Reads())
	}
}

func TestCheckpointOfAnotherMergeIsRefusedAndKept(t *testing.T) {
	ctx := t.Context()
	opts := interrupted(t, filepath.Join(t.TempDir(), "new", "ckpt"))
	errOf := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"other items": errOf(merge.Reduce(ctx, merge.Slice(strings.Split("abcdefghiX", "")), add, opts)),
		"other type":  errOf(merge.Reduce(ctx, merge.Range(0, 10), add, opts)),
		"other merge": errOf(merge.Fold(ctx, letters(), "", add, opts)),
	} {
		if !errors.Is(err, merge.ErrCheckpointMismatch) {
			t.Errorf("%s: %v", name, err)
		}
	}
	in := letters()
	if _, err := merge.Reduce(ctx, in, bracket, opts); asPartial(t, err).Value != "((((a b) d) ((e f) (g h))) (i j))" || in.Reads() != 3 {
		t.Errorf("got %v after %d reads", err, in.Reads())
	}
}

func TestBadCheckpointIsRefused(t *testing.T) {
	opts := interrupted(t, filepath.Join(t.TempDir(), "ckpt"))
	good, err := os.ReadFile(opts.Checkpoint)
	if err != nil {
		t.Fatal(err)
	}
	newer, _ := frame.Format{Magic: [4]byte(good), Version: 2}.Append(nil, 0)
	for want, content := range map[string][]byte{
		"newer version": newer,
		"cut short":     good[:len(good)-frame.HeaderSize-2],
		"damaged":       append(good[:len(good)-1:len(good)-1], 'X'),
	} {
		if err := os.WriteFile(opts.Checkpoint, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := merge.Reduce(t.Context(), letters(), add, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCheckpointThatCannotWorkFailsBeforeAnyItem(t *testing.T) {
	type private struct{ n int }
	ctx, in, path := t.Context(), letters(), filepath.Join(t.TempDir(), "ckpt")
	full := new(mergetest.Store)
	full.FailWrites(errBoom)
	errOf := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"has no ID":       errOf(merge.Reduce(ctx, merge.Seq2(in.From(ctx, 0)), add, merge.Options{Checkpoint: path})),
		"n is unexported": errOf(merge.Fold(ctx, in, private{1}, func(p private, _ string) (private, error) { return p, nil }, merge.Options{Checkpoint: path})),
		"boom":            errOf(merge.Reduce(ctx, in, add, merge.Options{Checkpoint: path, Store: full})),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || in.Reads() > 0 {
			t.Errorf("got %v after %d reads, want %q", err, in.Reads(), want)
		}
	}
}
