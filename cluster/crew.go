package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// crew plans a job's workers. A rank has a process while it owes a chunk that it has claimed, or while there are
// chunks left to claim, and at no other time.
type crew struct {
	*driver
	posts []*post // by rank

	unclaimed int         // the first chunk that is not known to be claimed
	owners    map[int]int // of the claimed chunks that are unfinished
	losses    int         // the index's count when owners was last right
}

// post is one rank, over all its processes.
type post struct {
	duty
	process Process
	manned  bool
	entries int // that the rank had committed when its process was launched

	// Since the rank last finished an input:
	deaths    int
	unblamed  tally // the deaths that no input is charged for
	notBefore time.Time
}

func (c *crew) adopt() error {
	v := c.view
	c.owners, c.losses = map[int]int{}, v.index.Losses
	for rank := range max(v.ranks, min(c.workers, v.job.chunks())) {
		c.posts = append(c.posts, &post{duty: duty{Rank: rank, Cause: Lost}})
	}
	if len(v.launches) == 0 || v.complete() {
		return nil
	}
	for i, l := range v.launches {
		for index, d := range l.Duties {
			if l.Run == c.run {
				c.man(d, Process{Job: v.ref, Launch: i + 1, Role: workerRole, Index: index})
			}
		}
	}
	enlisted := map[int]bool{}
	for _, p := range c.posts {
		if !p.manned {
			continue
		}
		if c.fleet.want(p.process, true); !enlisted[p.process.Launch] {
			enlisted[p.process.Launch] = true
			c.fleet.enlist(p.process.Launch)
		}
	}
	return c.mendClaims()
}

func (c *crew) man(d duty, process Process) {
	p := c.posts[d.Rank]
	p.duty, p.process, p.manned = d, process, true
	if workers := c.view.index.Workers(); d.Rank < len(workers) {
		p.entries = workers[d.Rank].Entries
	}
}

// mendClaims fills the gaps that a power cut or a careless copy may leave among the claims, since workers look only beyond the last.
func (c *crew) mendClaims() error {
	names, err := c.view.store.List(claimsDir)
	if err != nil {
		return err
	}
	claimed, end := make([]bool, c.view.job.chunks()), 0
	for _, name := range names {
		if chunk, err := strconv.Atoi(name); err == nil && chunk >= 0 && chunk < len(claimed) {
			claimed[chunk], end = true, max(end, chunk+1)
		}
	}
	for chunk := end; chunk < len(claimed); chunk++ {
		if c.view.index.Begun(chunk) {
			end = chunk + 1
		}
	}
	for chunk := range end {
		if !claimed[chunk] {
			if _, err := c.view.store.Claim(claimName(chunk), "0"); err != nil {
				return err
			}
		}
	}
	return nil
}

// debts returns the unfinished chunks of each rank, and how many chunks nobody has claimed.
func (c *crew) debts() (owed map[int][]int, free int, err error) {
	index, chunks := c.view.index, c.view.job.chunks()
	if c.losses != index.Losses {
		c.unclaimed, c.losses = 0, index.Losses
	}
	for ; c.unclaimed < chunks; c.unclaimed++ {
		if index.HasChunk(c.unclaimed) {
			continue
		}
		rank, err := c.view.store.owner(c.unclaimed)
		if err != nil {
			return nil, 0, err
		}
		if rank < 0 {
			break
		}
		if rank >= len(c.posts) {
			return nil, 0, fmt.Errorf("%s is damaged: there is no worker %d", c.view.store.Path(claimName(c.unclaimed)), rank)
		}
		c.owners[c.unclaimed] = rank
	}
	maps.DeleteFunc(c.owners, func(chunk, _ int) bool { return index.HasChunk(chunk) })
	owed = map[int][]int{}
	for _, chunk := range slices.Sorted(maps.Keys(c.owners)) {
		owed[c.owners[chunk]] = append(owed[c.owners[chunk]], chunk)
	}
	return owed, chunks - c.unclaimed, nil
}

func (c *crew) plan() (wake time.Time, err error) {
	settled := true
	for _, p := range c.posts {
		state := c.view.processes[p.process].State
		settled = settled && p.manned && state == Running
		if p.manned && state.Ended() {
			if err := c.view.index.Scan(p.Rank); err != nil {
				return wake, err
			}
		}
	}
	if settled {
		return wake, nil
	}
	owed, free, err := c.debts()
	if err != nil {
		return wake, err
	}
	room, takers := c.workers, 0
	for _, p := range c.posts {
		if !p.manned {
			continue
		}
		status, needed := c.view.processes[p.process], free > 0 || len(owed[p.Rank]) > 0
		if status.State.Ended() && needed {
			if err := c.bury(p, status); err != nil {
				return wake, err
			}
		}
		if status.State.Ended() || status.State == Pending && !needed {
			c.fleet.dismiss(p.process)
			p.manned = false
			continue
		}
		if room--; len(owed[p.Rank]) == 0 {
			takers++
		}
	}

	var duties []duty
	for _, p := range c.vacancies(owed, room, free-takers) {
		if time.Now().Before(p.notBefore) {
			if wake.IsZero() || p.notBefore.Before(wake) {
				wake = p.notBefore
			}
			continue
		}
		p.Chunks = owed[p.Rank]
		duties = append(duties, p.duty)
	}
	if len(duties) == 0 {
		return wake, nil
	}
	processes, err := c.fleet.launch(duties)
	for i, process := range processes {
		c.man(duties[i], process)
	}
	return wake, err
}

// vacancies returns up to room posts that need a process: those in debt, and then one for each chunk to spare.
func (c *crew) vacancies(owed map[int][]int, room, spare int) []*post {
	var indebted, others []*post
	for _, p := range c.posts {
		switch {
		case p.manned:
		case len(owed[p.Rank]) > 0:
			indebted = append(indebted, p)
		case len(others) < spare:
			others = append(others, p)
		}
	}
	all := slices.Concat(indebted, others)
	return all[:max(min(len(all), room), 0)]
}

// bury notes how a process ended with work undone. The input that it had in hand is charged by its successor, so that
// the count holds without a driver; the driver gives up only on a rank that keeps dying between inputs.
func (c *crew) bury(p *post, status Status) error {
	if err := c.fleet.fatal(status); err != nil {
		return err
	}
	cause, obituary := causeOfDeath(status), c.view.store.obituary(status)
	c.logger.Warn("a worker has ended with work left", "rank", p.Rank, "cause", cause.String(), "detail", obituary)
	worker := c.view.index.Workers()[p.Rank]
	if worker.Entries != p.entries {
		p.deaths, p.unblamed = 0, tally{}
	}
	p.deaths++
	p.notBefore = time.Now().Add(c.policy.pauseBeforeReplacing(cause, p.deaths))

	began := worker.Last.Launch == status.Launch
	if began {
		p.Cause, p.Reason = cause, obituary
		if input := worker.InHand(); input >= 0 && !c.view.index.Has(input) {
			return nil
		}
	}
	if began || !status.Started.IsZero() || cause == Failed || cause == OutOfMemory {
		p.unblamed = p.unblamed.plus(cause)
	}
	if c.policy.lenient().spent(p.unblamed) {
		return fmt.Errorf("worker %d ended %d times in a row with no input in hand; the last time, %s", p.Rank, p.unblamed.total(), obituary)
	}
	return nil
}

// causeOfDeath says which budget pays for a process that ended with work undone.
func causeOfDeath(s Status) State {
	switch {
	case s.State == Stopped, s.ExitCode == exitNoSpace:
		return Lost
	case s.State == Done: // A task called os.Exit.
		return Failed
	}
	return s.State
}
