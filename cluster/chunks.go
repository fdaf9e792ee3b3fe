package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"github.com/millrace/millrace/cluster/internal/journal"
	"github.com/millrace/millrace/cluster/internal/sim"
	"github.com/millrace/millrace/internal/shareddir"
)

// chunkRunner is one attempt of a job's worker. A chunk belongs for good to the rank that first claims it, and all
// attempts of a rank commit to one chain, which is why no input can have two results.
type chunkRunner struct {
	*session
	duty    duty
	chain   *journal.Chain
	commits *committer
	hand    *journal.Hand
	inputs  *journal.Inputs
	result  []byte

	// What earlier attempts left.
	done    map[int]map[int]bool // by chunk, the inputs with a result; nil for a chunk that is complete
	charges map[int]tally        // by input
}

func (s *session) runChunks(ctx context.Context) (err error) {
	r := &chunkRunner{session: s, duty: s.launch.Duties[s.process.Index], done: map[int]map[int]bool{}, charges: map[int]tally{}}
	if simulated, ok := sim.From(ctx); ok {
		simulated.Ranked(r.duty.Rank)
	}
	r.chain = journal.NewChain(s.Dir, r.duty.Rank)
	header, err := r.takeOver()
	if err != nil {
		return err
	}
	s.successor = r.chain.HandName(header.Attempt + 1)
	if r.hand, err = r.chain.NewHand(header.Attempt); err != nil {
		return err
	}
	defer r.hand.Close()
	if r.inputs, err = journal.OpenInputs(s.Dir); err != nil {
		return Permanent(err)
	}
	defer r.inputs.Close()

	ctx, r.commits = startCommitter(ctx, s.store, r.chain, header)
	defer func() {
		if closeErr := r.commits.close(); closeErr != nil {
			err = closeErr
		}
	}()
	next, err := r.resume(ctx, header.Attempt > 1)
	for err == nil {
		if next, err = r.claim(ctx, next); err != nil || next == s.job.chunks() {
			break
		}
		err = r.runChunk(ctx, next)
		next++
	}
	if err != nil {
		return err
	}
	return r.hand.Hold(journal.NoInput)
}

// takeOver commits the attempt's first segment, which shuts out any earlier attempt that still runs, and charges the
// input that the last one died on.
func (r *chunkRunner) takeOver() (journal.Header, error) {
	for {
		if err := r.chain.Scan(r.recall); err != nil {
			return journal.Header{}, err
		}
		last := r.chain.Last
		if last.Launch > r.process.Launch {
			return journal.Header{}, errSuperseded
		}
		if last.Launch == r.process.Launch {
			if err := r.checkSuccessors(); err != nil {
				return journal.Header{}, err
			}
		}
		header := journal.Header{Run: r.launch.Run, Launch: r.process.Launch, Attempt: last.Attempt + 1}
		first := &journal.Builder{Header: header}
		if input := r.chain.InHand(); last.Run == header.Run && input >= 0 && input < r.job.Inputs && !r.isDone(input) {
			cause, reason := r.duty.Cause, r.duty.Reason
			if last.Launch == header.Launch {
				cause, reason = Preempted, r.process.String()+" was restarted"
			}
			if err := r.charge(first, input, cause, reason, false); err != nil {
				return header, err
			}
		}
		err := r.chain.Append(first)
		if err == nil {
			r.recall(&journal.Segment{Header: first.Header})
		}
		if !errors.Is(err, fs.ErrExist) {
			return header, err
		}
	}
}

// checkSuccessors returns errSuperseded if a later launch has this rank. A process that was restarted then leaves the
// charge to the one that knows how the last attempt ended.
func (r *chunkRunner) checkSuccessors() error {
	for number := r.process.Launch + 1; ; number++ {
		later, err := readRecord[launchRecord](r.store, launchName(number))
		if later == nil {
			return err
		}
		if slices.ContainsFunc(later.Duties, func(d duty) bool { return d.Rank == r.duty.Rank }) {
			return errSuperseded
		}
	}
}

// recall takes in what a segment says.
func (r *chunkRunner) recall(s *journal.Segment) {
	for _, c := range s.Charges {
		var cause State
		if s.Run == r.launch.Run && cause.UnmarshalText([]byte(c.Cause)) == nil {
			r.charges[c.Input] = r.charges[c.Input].plus(cause)
		}
	}
	for _, e := range s.Entries {
		if s.Void[e.Input] || r.isDone(e.Input) {
			continue
		}
		chunk := e.Input / r.job.ChunkSize
		if r.done[chunk] == nil {
			r.done[chunk] = map[int]bool{}
		}
		r.done[chunk][e.Input] = true
		if first, end := r.job.span(chunk); len(r.done[chunk]) == end-first {
			r.done[chunk] = nil
		}
	}
}

func (r *chunkRunner) isDone(input int) bool {
	inputs, begun := r.done[input/r.job.ChunkSize]
	return begun && (inputs == nil || inputs[input])
}

// charge adds to b an attempt at an input that ended in cause and, if that was the last, the input's failure. The
// error is permanent if the failure stops the job.
func (r *chunkRunner) charge(b *journal.Builder, input int, cause State, reason string, permanent bool) error {
	count := r.charges[input].plus(cause)
	b.Charges = append(b.Charges, journal.Charge{Input: input, Cause: cause.String()})
	if !permanent && !r.launch.Policy.spent(count) {
		return nil
	}
	failed := &InputError{Index: input, Cause: cause, Attempts: count.total(), Message: reason}
	if r.launch.Policy.Stop {
		return Permanent(failed)
	}
	data, err := json.Marshal(failed)
	b.Add(input, data, true)
	return err
}

// resume finishes the chunks of earlier attempts, and returns a chunk below which all are claimed.
func (r *chunkRunner) resume(ctx context.Context, hadAttempts bool) (next int, err error) {
	owned := slices.AppendSeq(slices.Clone(r.duty.Chunks), maps.Keys(r.done))
	for chunk := range r.done {
		next = max(next, chunk+1)
	}
	// Claims that were made after the last commit are only in the directory.
	for ; hadAttempts && next < r.job.chunks(); next++ {
		owner, err := r.owner(next)
		if err != nil {
			return 0, err
		}
		if owner < 0 {
			break
		}
		if owner == r.duty.Rank {
			owned = append(owned, next)
		}
	}
	slices.Sort(owned)
	r.commits.claimed()
	for _, chunk := range slices.Compact(owned) {
		if inputs, begun := r.done[chunk]; begun && inputs == nil {
			continue
		}
		if err := r.runChunk(ctx, chunk); err != nil {
			return 0, err
		}
		r.done[chunk] = nil
	}
	return next, nil
}

// claim takes the first free chunk at or after next, or returns the number of chunks if none is left.
func (r *chunkRunner) claim(ctx context.Context, next int) (int, error) {
	rank := strconv.Itoa(r.duty.Rank)
	for chunks := r.job.chunks(); next < chunks; next++ {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		owner, err := r.Claim(claimName(next), rank)
		if err != nil || owner == rank {
			r.commits.claimed()
			return next, err
		}
		// Chunks are claimed in order, so gallop past those that others took while this worker was busy.
		for stride := 2; stride > 1 && next+stride < chunks; {
			taken, err := r.Exists(claimName(next + stride))
			if err != nil {
				return 0, err
			}
			if taken {
				next, stride = next+stride, stride*2
			} else {
				stride /= 4
			}
		}
	}
	return next, nil
}

func (r *chunkRunner) runChunk(ctx context.Context, chunk int) error {
	src, err := r.inputs.Chunk(chunk)
	if errors.Is(err, journal.ErrDamaged) {
		return Permanent(err)
	}
	for input, end := r.job.span(chunk); input < end && err == nil; input++ {
		if src, err = r.runInput(ctx, input, src); err != nil {
			return err
		}
	}
	return err
}

// runInput tries the first input in src until it has a result or is given up, and returns the inputs after it.
func (r *chunkRunner) runInput(ctx context.Context, input int, src []byte) ([]byte, error) {
	for !r.isDone(input) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		charged := r.charges[input].total()
		if charged > 0 { // It may take the process down, and should not take its neighbours' results along.
			if err := r.commits.flush(); err != nil {
				return nil, err
			}
		}
		if err := r.hand.Hold(input); err != nil {
			return nil, err
		}
		w := &Worker{Role: workerRole, Rank: r.duty.Rank, Input: input, Attempt: charged + 1}
		result, rest, err := r.attempt(ctx, w, true, src, r.result[:0])
		if ctx.Err() != nil { // A task that was cut short may return nil, with a result that is not whole.
			return nil, context.Cause(ctx)
		}
		if err == nil {
			r.result = result
			return rest, r.commits.add(input, result)
		}
		fmt.Fprintf(w.Log(), "cluster: input %d, attempt %d: %v\n", input, w.Attempt, err)
		cause, givenUp := causeOf(err), false
		if err := r.commits.edit(func(b *journal.Builder) error {
			before := b.Size()
			err := r.charge(b, input, cause, err.Error(), isPermanent(err))
			givenUp = b.Size() > before
			return err
		}); err != nil {
			return nil, err
		}
		if givenUp {
			break
		}
		r.charges[input] = r.charges[input].plus(cause)
		if err := shareddir.Sleep(ctx, r.launch.Policy.pause(r.charges[input].faults())); err != nil {
			return nil, err
		}
	}
	rest, err := r.task.skip(src)
	if err != nil {
		return nil, Permanent(fmt.Errorf("decoding input %d: %w", input, err))
	}
	return rest, nil
}
