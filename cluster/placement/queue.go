package placement

import (
	"container/heap"
	"encoding/binary"
)

// lookahead is how many different waiting requests a queue looks past for one
// that can start.
const lookahead = 64

// A Queue admits requests to a pool: by priority, then in order of arrival.
//
// A request that has to wait keeps, on every node that could take it, what it
// would use there. Later requests may start ahead of it only on what is left
// over, so a stream of small requests cannot starve a large one, and CPU work
// does not wait behind a request that lacks only a GPU.
//
// Equal requests share their bookkeeping, so the cost of a call does not grow
// with their number. A Queue is not safe for concurrent use.
type Queue[T any] struct {
	pool    *Pool
	lanes   map[string]*lane[T]
	ready   laneHeap[T]
	blocked []*lane[T] // lanes taken off ready, in order, since the pool last gained room
	freed   int        // the length of the pool's journal when blocked was last emptied
	arrived uint64
	len     int
	key     []byte // scratch
}

// A Ticket is a request's place in a queue.
type Ticket[T any] struct {
	value      T
	arrival    uint64
	lane       *lane[T] // nil once admitted or cancelled
	prev, next *Ticket[T]
}

// A lane is the waiting requests of one shape and priority, oldest first.
type lane[T any] struct {
	queue      *Queue[T]
	key        string
	shape      *shape
	priority   int
	head, tail *Ticket[T]
	at         int // index in the heap
	blocked    bool
	refusal    refusal[T]
}

// NewQueue returns an empty queue in front of a pool.
func NewQueue[T any](pool *Pool) *Queue[T] {
	return &Queue[T]{pool: pool, lanes: make(map[string]*lane[T])}
}

// Len returns the number of requests that wait.
func (q *Queue[T]) Len() int { return q.len }

// Push adds a request, with a value that Next will return for it. A request
// that can never fit is refused at once, with the error of Pool.Check.
func (q *Queue[T]) Push(r Request, value T) (*Ticket[T], error) {
	q.key = appendKey(binary.AppendVarint(q.key[:0], int64(r.Priority)), r)
	l, known := q.lanes[string(q.key)]
	if !known {
		if err := r.validate(); err != nil {
			return nil, err
		}
		l = &lane[T]{queue: q, key: string(q.key), shape: q.pool.compile(r), priority: r.Priority}
		l.refusal.freed = -1
		if err := q.pool.check(l.shape); err != nil {
			return nil, err
		}
	}

	q.arrived++
	q.len++
	t := &Ticket[T]{value: value, arrival: q.arrived, lane: l, prev: l.tail}
	if known {
		l.tail.next, l.tail = t, t
		return t, nil
	}
	l.head, l.tail = t, t
	q.lanes[l.key] = l
	if n := len(q.blocked); n > 0 && l.priority > q.blocked[n-1].priority {
		q.unblock()
	}
	heap.Push(&q.ready, l)
	return t, nil
}

// Next places the first request that can start now, and returns its value and
// its assignments. It returns false if none can; call it again after Push,
// Cancel, or a change to the pool.
func (q *Queue[T]) Next() (value T, assignments []Assignment, ok bool) {
	if q.freed != q.pool.freed.len() {
		q.unblock()
	}
	for len(q.ready) > 0 && len(q.blocked) < lookahead {
		l := q.ready[0]
		if assignments = q.try(l); assignments != nil {
			value = l.head.value
			q.remove(l.head)
			return value, assignments, true
		}
		heap.Pop(&q.ready)
		q.blocked, l.blocked = append(q.blocked, l), true
	}
	return value, nil, false
}

// Cancel takes a request out of the queue. It reports whether it was waiting.
func (q *Queue[T]) Cancel(t *Ticket[T]) bool {
	if t == nil || t.lane == nil || t.lane.queue != q {
		return false
	}
	if t == t.lane.head {
		q.unblock()
	}
	q.remove(t)
	return true
}

// remove unlinks a ticket. If it heads its lane, the lane must be in the heap.
func (q *Queue[T]) remove(t *Ticket[T]) {
	l := t.lane
	if t.next != nil {
		t.next.prev = t.prev
	} else {
		l.tail = t.prev
	}
	if t.prev != nil {
		t.prev.next = t.next
	} else if l.head = t.next; l.head != nil {
		heap.Fix(&q.ready, l.at)
	} else {
		heap.Remove(&q.ready, l.at)
		delete(q.lanes, l.key)
	}
	*t = Ticket[T]{}
	q.len--
}

func (q *Queue[T]) unblock() {
	for _, l := range q.blocked {
		l.blocked = false
		heap.Push(&q.ready, l)
	}
	clear(q.blocked)
	q.blocked, q.freed = q.blocked[:0], q.pool.freed.len()
}

// A laneHeap orders lanes by priority, then by their oldest request.
type laneHeap[T any] []*lane[T]

func (h laneHeap[T]) Len() int { return len(h) }

func (h laneHeap[T]) Less(i, j int) bool {
	if h[i].priority != h[j].priority {
		return h[i].priority > h[j].priority
	}
	return h[i].head.arrival < h[j].head.arrival
}

func (h laneHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].at, h[j].at = i, j
}

func (h *laneHeap[T]) Push(x any) {
	l := x.(*lane[T])
	l.at = len(*h)
	*h = append(*h, l)
}

func (h *laneHeap[T]) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return l
}
