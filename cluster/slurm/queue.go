package slurm

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/shareddir"
)

// A target is a submission, or one element of it.
type target struct {
	submission string // the id that sbatch printed
	element    int
}

// String returns what scancel calls the target.
func (t target) String() string {
	if t.element == noElement {
		return t.submission
	}
	return fmt.Sprintf("%s_%d", t.submission, t.element)
}

// A row is what squeue says of an array element, or of a component of a job.
type row struct {
	target
	name      string
	partition string // a list, while the job may yet run in any of several
	state     string
	reason    string
	node      string
	wait      int // the batch script's raw wait status
	restarts  int

	submitted, started, ended time.Time
}

var queueFields = []string{
	"Name", "ArrayJobID", "HetJobID", "ArrayTaskID", "State", "Partition", "NodeList", "exit_code", "RestartCnt",
	"SubmitTime", "StartTime", "EndTime", "Reason",
}

// parseQueue returns squeue's rows by the job ID that starts their names.
func parseQueue(output string) map[string][]row {
	jobs := make(map[string][]row)
	for _, f := range table(output, len(queueFields)) {
		r := row{
			name: f[0], target: target{f[1], number(f[3], noElement)}, state: f[4], partition: f[5], node: f[6], reason: f[12],
			wait: number(f[7], 0), restarts: number(f[8], 0), submitted: moment(f[9]), started: moment(f[10]), ended: moment(f[11]),
		}
		if number(f[2], 0) > 0 {
			r.submission = f[2]
		}
		if r.reason == "None" {
			r.reason = ""
		}
		id, _, _ := strings.Cut(r.name, ".")
		jobs[id] = append(jobs[id], r)
	}
	return jobs
}

// number reads a field that may also be "N/A" or the like.
func number(field string, absent int) int {
	if n, err := strconv.Atoi(field); err == nil {
		return n
	}
	return absent
}

func moment(field string) time.Time {
	if seconds := number(field, 0); seconds > 0 {
		return time.Unix(int64(seconds), 0)
	}
	return time.Time{}
}

// A queue shares each run of squeue among all who wait for one. It has no
// goroutine of its own: the first to wait runs the query.
type queue struct {
	longest time.Duration
	stirred atomic.Pointer[time.Time]

	turn     chan struct{} // guards the rest
	began    time.Time
	finished time.Time
	jobs     map[string][]row
	err      error
}

func newQueue(longest time.Duration) *queue {
	q := &queue{longest: longest, turn: make(chan struct{}, 1)}
	q.expectChange()
	return q
}

// expectChange brings the next queries forward.
func (q *queue) expectChange() { q.stirred.Store(new(time.Now())) }

// pause grows while nothing happens, and leaves a slow controller alone for most of the time.
func (q *queue) pause() time.Duration {
	pause := max(q.longest/10, 4*q.finished.Sub(q.began), shareddir.Pace(time.Since(*q.stirred.Load()), q.longest))
	return min(pause, q.longest)
}

// after returns the result of a query that began after t.
func (q *queue) after(ctx context.Context, t time.Time) (map[string][]row, error) {
	select {
	case q.turn <- struct{}{}:
		defer func() { <-q.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if q.began.After(t) {
		return q.jobs, q.err
	}
	for time.Since(q.finished) < q.pause() {
		if err := shareddir.Sleep(ctx, q.longest/50); err != nil {
			return nil, err
		}
	}
	began := time.Now()
	output, err := run(ctx, "squeue", "--noheader", "--all", "--array", "--states=all", fmt.Sprint("--user=", os.Getuid()), format(queueFields...))
	if ctx.Err() != nil { // which is no answer for the others
		return nil, context.Cause(ctx)
	}
	q.began, q.finished, q.jobs, q.err = began, time.Now(), parseQueue(output), err
	return q.jobs, q.err
}
