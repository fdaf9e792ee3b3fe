package ingest

// The shuffle slides a window over the runs as they are read. Time is counted
// in stages: one passes for each eighth of the window's bytes. Every record
// waits a random number of stages, from none to seven, and what falls due in a
// stage is permuted.
//
// So a batch draws evenly on the last window of records, as with a shuffle
// buffer of that size. But here no record stays longer than that, which bounds
// the pages that stragglers pin and what a resume must read again; on average
// only half of the window is held; and the first batch waits for an eighth.
const (
	stages     = 8
	stageRuns  = 32
	windowRuns = stages * stageRuns // every run counts for at least its quota

	runBits = 12
	maxRun  = 1 << runBits   // records in a run
	ring    = 2 * windowRuns // more than the runs that can be in the window
)

// An extent says which records a run held, and how far it moved the clock.
type extent struct {
	Span   int
	From   int64
	To     int64
	Weight int64
	Last   bool // of its span
}

// A ticket stands for a record in the window: its run's number, modulo ring,
// and its place in that run.
type ticket uint32

func (t ticket) run() int  { return int(t >> runBits) }
func (t ticket) at() int32 { return int32(t % maxRun) }

// A window decides the order of records. It never sees them, so the order can
// be worked out again from the extents alone.
type window struct {
	random random // of this epoch and rank
	quota  int64
	clock  int64 // the weight of the runs admitted
	runs   int   // how many that is
	due    [stages][]ticket
}

// stage returns the stage in which the next run would be admitted.
func (w *window) stage() int64 { return w.clock / (stageRuns * w.quota) }

// admit schedules the records of a run of s, and returns the run's number
// modulo ring. All earlier stages must have been drawn.
func (w *window) admit(e extent, s span) int {
	number, now := w.runs%ring, uint64(w.stage())
	delays := w.random.fork(forDelays).fork(int64(s.part))
	for index := e.From; index < e.To; index++ {
		if !s.done.has(index) {
			due := &w.due[(now+delays.at(index))%stages]
			*due = append(*due, ticket(number<<runBits|int(index-e.From)))
		}
	}
	w.clock += max(e.Weight, w.quota)
	w.runs++
	return number
}

// draw returns the records of a stage in order. They are valid until the next admit.
func (w *window) draw(stage int64) []ticket {
	due := w.due[stage%stages]
	w.due[stage%stages] = due[:0]
	permute(w.random.fork(forStages).fork(stage), due)
	return due
}

// empty reports whether every record admitted has been drawn.
func (w *window) empty() bool {
	for _, due := range &w.due {
		if len(due) > 0 {
			return false
		}
	}
	return true
}

// evenLanes lowers a number of lanes so that spans of one size do not leave a
// few of them to run alone at the end: 40 spans on 32 lanes become twice 20.
func evenLanes(lanes, spans int) int {
	if spans == 0 {
		return 1
	}
	waves := (spans + lanes - 1) / lanes
	return (spans + waves - 1) / waves
}
