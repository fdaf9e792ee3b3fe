package soak

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/millrace/millrace/internal/cgroup"
)

// openHistory returns the history that a run adds to: its journal's, if that is unfinished.
func openHistory(opts Options) (*history, error) {
	host, _ := os.Hostname() // only a label
	h := &history{Subject: Subject{Name: opts.Name, Started: time.Now().UTC()}}
	if opts.JournalDir != "" {
		switch old, err := readHistory(journalPath(opts.JournalDir, opts.Name)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, fmt.Errorf("reading Options.JournalDir: %w", err)
		case !old.Finished:
			h = old
			h.restart(opts.AfterOOM)
			opts.AfterOOM = false
		}
	}
	if opts.AfterOOM {
		h.fail(OverLimit, "the process before this one was "+killedForMemory)
	}
	h.Subject.Host = host
	return h, nil
}

func (h *history) restart(afterOOM bool) {
	reason := h.howItEnded(afterOOM)
	h.Subject.Elapsed += time.Microsecond // no sample of the old life is at the restart
	h.Subject.Restarts = append(h.Subject.Restarts, Restart{Time: h.Subject.Elapsed, Reason: reason})
	h.Ending = ""
	for i := range h.Tracks {
		h.Tracks[i].Inherited = true
	}
}

const killedForMemory = "killed for lack of memory"

// howItEnded says what became of the process that left h unfinished. If memory killed it, h fails.
func (h *history) howItEnded(afterOOM bool) string {
	if !afterOOM && (h.Ending != "" || !h.kernelKilled() && !h.memoryWasRunningOut()) {
		return cmp.Or(h.Ending, "it stopped without a word")
	}
	h.fail(OverLimit, "the process was "+killedForMemory+" after "+formatDuration(h.Subject.Elapsed))
	return "it was " + killedForMemory
}

// kernelKilled says whether the process's cgroup, if this process is in it too, has seen an OOM kill since.
func (h *history) kernelKilled() bool {
	host, _ := os.Hostname()
	group := cgroup.Self()
	kills, err := group.OOMKills()
	return err == nil && h.Cgroup != "" && h.Cgroup == group.Name() && h.Subject.Host == host && kills > h.OOMKills
}

// memoryWasRunningOut says whether the last fall in available memory, twice more, would have used it up.
func (h *history) memoryWasRunningOut() bool {
	p := h.points(memoryAvailable)
	return len(p) >= 2 && p[len(p)-1].Value < 2*(p[len(p)-2].Value-p[len(p)-1].Value)
}

func (h *history) fail(verdict Verdict, reason string) {
	h.Subject.Failures = append(h.Subject.Failures, Failure{Verdict: verdict, Reason: reason})
}
