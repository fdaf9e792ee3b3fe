package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/millrace/millrace/cluster/internal/journal"
	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/internal/panics"
)

// Task is a named function that workers run on each input.
type Task[I, O any] struct {
	task
	inputs  *codec.Codec[I]
	outputs *codec.Codec[O]
}

// NewTask returns a task, whose name must be unique in the program. Pass it to [ServeIfWorker] before submitting it.
//
// Each input's result is delivered once, but fn may run more than once on an input, so its side effects should be
// safe to repeat. It should return soon after its context ends, and what it returns then is discarded.
// [Self] tells it where it runs.
//
// Values of I and O travel exactly: NaN, large integers, and nil as against empty all survive. A type that would lose
// data, through an unexported field, an interface, a function or a channel, is refused when the task is submitted,
// unless it has MarshalBinary and UnmarshalBinary methods. An encoded result may have up to 1 GiB.
func NewTask[I, O any](name string, fn func(context.Context, I) (O, error)) *Task[I, O] {
	inputs, errIn := codec.For[I]()
	outputs, errOut := codec.For[O]()
	t := &Task[I, O]{inputs: inputs, outputs: outputs}
	switch {
	case name == "" || fn == nil:
		t.err = errors.New("cluster: a task needs a name and a function")
	case errIn != nil:
		t.err = fmt.Errorf("cluster: task %q: input: %w", name, errIn)
	case errOut != nil:
		t.err = fmt.Errorf("cluster: task %q: result: %w", name, errOut)
	default:
		t.signature = signature{Name: name, Input: inputs.Schema(), Output: outputs.Schema()}
	}
	t.skip = func(src []byte) (rest []byte, err error) {
		defer panics.Recover(&err)
		return inputs.Decode(src, new(I))
	}
	t.call = func(ctx context.Context, src, dst []byte) (result, rest []byte, err error) {
		defer panics.Recover(&err)
		var in I
		if rest, err = inputs.Decode(src, &in); err != nil {
			return nil, nil, Permanent(fmt.Errorf("decoding the input: %w", err))
		}
		out, err := fn(ctx, in)
		if err != nil && !stoppedCleanly(ctx, err) {
			return nil, nil, err
		}
		if result, err = outputs.Append(dst, &out); err != nil {
			return nil, nil, Permanent(fmt.Errorf("encoding the result: %w", err))
		}
		if len(result) > journal.MaxValue {
			return nil, nil, Permanent(fmt.Errorf("the result has %d bytes, and the limit is 1 GiB", len(result)))
		}
		return result, rest, nil
	}
	return t
}

// With binds an input to the task, for the members of a [Role].
func (t *Task[I, O]) With(input I) Call {
	if t.err != nil {
		return Call{task: &t.task}
	}
	c := Call{task: &t.task}
	c.err = panics.Call(func() (err error) {
		c.input, err = t.inputs.Marshal(input)
		return err
	})
	return c
}

// Call is a task with its input: see [Task.With].
type Call struct {
	task  *task
	input []byte
	err   error
}

// AnyTask is a [*Task] of any types.
type AnyTask interface{ untyped() *task }

// task is a Task in terms of bytes.
type task struct {
	signature signature
	err       error // why it cannot be submitted
	served    atomic.Bool
	// call runs the function on the first input in src, and appends its result to dst.
	call func(ctx context.Context, src, dst []byte) (result, rest []byte, err error)
	skip func(src []byte) (rest []byte, err error)
}

func (t *task) untyped() *task { return t }

// signature is what a driver and its workers must agree on.
type signature struct {
	Name   string `json:"name"`
	Input  string `json:"input"`
	Output string `json:"output"`
}

// stoppedCleanly reports whether err is only a server's word that it was told to stop.
func stoppedCleanly(ctx context.Context, err error) bool {
	return errors.Is(context.Cause(ctx), ErrServerStopped) && (errors.Is(err, context.Canceled) || errors.Is(err, ErrServerStopped))
}
