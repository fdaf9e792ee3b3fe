package placement

import (
	"errors"
	"fmt"
	"strings"
)

// A Strategy says how a request's members lie on nodes.
type Strategy int

const (
	// Pack fills one node before it starts on the next, which leaves whole
	// nodes free for large requests and for autoscalers to remove.
	Pack Strategy = iota
	// Spread takes nodes in turn, within a request and from one to the next.
	Spread
	// StrictPack puts all of a request's members on one node, or waits.
	StrictPack
	// StrictSpread gives each of a request's members a different node, or waits.
	StrictSpread
)

var strategyNames = [...]string{"pack", "spread", "strict-pack", "strict-spread"}

// String returns "pack", "spread", "strict-pack" or "strict-spread".
func (s Strategy) String() string {
	if s < Pack || s > StrictSpread {
		return fmt.Sprintf("Strategy(%d)", int(s))
	}
	return strategyNames[s]
}

// MarshalText returns the strategy's name.
func (s Strategy) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText sets the strategy from its name.
func (s *Strategy) UnmarshalText(text []byte) error {
	for i, name := range strategyNames {
		if name == string(text) {
			*s = Strategy(i)
			return nil
		}
	}
	return fmt.Errorf("placement: unknown strategy %q: want one of %s", text, strings.Join(strategyNames[:], ", "))
}

// A Role is some members of a request that all need the same.
type Role struct {
	// Name appears in errors. It may be empty.
	Name string `json:"name,omitempty"`
	// Count is the number of members, at least 1.
	Count int `json:"count"`
	// Resources is what each member needs.
	Resources Resources `json:"resources"`
	// Selector holds the labels that a member's node must have.
	Selector map[string]string `json:"selector,omitempty"`
}

// A Request asks for all of its members at once: they are placed together or
// not at all. Processes that can start apart are a request each.
type Request struct {
	Roles    []Role
	Strategy Strategy
	// Priority orders a Queue: higher goes first. It evicts nothing.
	Priority int
}

// One returns the request for a single process.
func One(need Resources) Request {
	return Request{Roles: []Role{{Count: 1, Resources: need}}}
}

const maxMembers = 1 << 20

func (r Request) validate() error {
	if len(r.Roles) == 0 {
		return errors.New("placement: the request has no roles")
	}
	if r.Strategy < Pack || r.Strategy > StrictSpread {
		return fmt.Errorf("placement: unknown strategy %d", int(r.Strategy))
	}
	members := 0
	for _, role := range r.Roles {
		if role.Count < 1 || role.Count > maxMembers-members {
			return fmt.Errorf("placement: %scount is %d: want at least 1, and at most %d in a request",
				rolePrefix(role.Name), role.Count, maxMembers)
		}
		members += role.Count
		if err := role.Resources.validate(); err != nil {
			return fmt.Errorf("placement: %s%w", rolePrefix(role.Name), err)
		}
	}
	return nil
}

func rolePrefix(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf("role %q: ", name)
}
