package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/internal/panics"
)

// Role is some members of a group that all run the same.
type Role struct {
	// Name is at most 20 lower-case letters, digits and hyphens, and starts with a letter.
	Name string
	// Count is the number of members. Zero leaves the role empty.
	Count int
	// Resources and Selector say what each member needs, and the labels of its node.
	Resources Resources
	Selector  map[string]string
	// Server says that each member calls [Worker.Ready], and serves until its context ends. That happens once all
	// members that are not servers have returned or, if there are none, on [Group.Stop]. The cause is then
	// [ErrServerStopped], the server's result counts, and context.Canceled is no failure.
	Server bool
	// Run is what each member does: see [Task.With].
	Run Call
}

// Group is a group that was submitted.
type Group struct{ *Handle }

// SubmitGroup starts the members of all roles together. No member's task begins until all are running. If one fails or
// dies, the contexts of the others end, and all begin again under one [Retry] budget; [Worker.Save] carries their
// progress over. The group is complete when all have returned in the same attempt.
//
// What [Submit] says of ctx, closing and attaching holds here too.
func SubmitGroup(ctx context.Context, backend Backend, roles []Role, opts Options) (*Group, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	sub, members := submission{backend: backend, opts: opts, group: true}, 0
	for i, r := range roles {
		if err := r.validate(backend, roles[:i]); err != nil {
			return nil, err
		}
		sub.tasks = append(sub.tasks, r.Run.task)
		sub.roles = append(sub.roles, roleRecord{Name: r.Name, Task: r.Run.task.signature, First: members, Count: r.Count, Server: r.Server})
		sub.inputs = append(sub.inputs, r.Run.input...)
		sub.ends = append(sub.ends, len(sub.inputs))
		if members += r.Count; r.Count > 0 {
			sub.requests = append(sub.requests, placement.Role{Name: r.Name, Count: r.Count, Resources: r.Resources, Selector: r.Selector})
		}
	}
	if members == 0 {
		return nil, errors.New("cluster: a group needs at least one member")
	}
	h, err := sub.submit(ctx)
	if err != nil {
		return nil, err
	}
	return &Group{h}, nil
}

const (
	roleNamePattern = `^[a-z]([a-z0-9-]{0,18}[a-z0-9])?$`
	mostMembers     = 1_000_000
)

var roleName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(roleNamePattern) })

func (r Role) validate(backend Backend, earlier []Role) error {
	var err error
	switch {
	case !roleName().MatchString(r.Name):
		err = errors.New("a name is at most 20 lower-case letters, digits and inner hyphens, and starts with a letter")
	case slices.ContainsFunc(earlier, func(e Role) bool { return e.Name == r.Name }):
		err = errors.New("there are two of that name")
	case r.Count < 0 || r.Count > mostMembers:
		err = fmt.Errorf("the count is %d, and must be from 0 to a million", r.Count)
	case r.Run.task == nil:
		err = errors.New("it has nothing to run")
	case r.Run.err != nil:
		err = fmt.Errorf("encoding the input: %w", r.Run.err)
	default:
		err = r.Resources.Validate()
	}
	if err != nil {
		return fmt.Errorf("cluster: role %q: %w", r.Name, err)
	}
	return checkTask(backend, r.Run.task)
}

// OpenGroup is [Open] for a directory that holds a group.
func OpenGroup(backend Backend, dir string) (*Group, error) {
	h, err := Open(backend, dir)
	if err != nil {
		return nil, err
	}
	if !h.view.job.Group {
		return nil, fmt.Errorf("%w: %s holds a job, not a group", ErrOtherJob, dir)
	}
	return &Group{h}, nil
}

// Ready waits until all members have started and all servers are ready, and returns them, role by role. After a
// restart the addresses are others, and Ready gives those.
func (g *Group) Ready(ctx context.Context) ([]Peer, error) {
	v := g.view
	var peers []Peer
	var round int
	err := g.await(ctx, func() (bool, error) {
		if over, err := g.verdict(); over && err != nil {
			return false, nil
		}
		number := v.rounds.number
		if v.rounds.latest.Done {
			number--
		}
		if number != round {
			round, peers = number, nil
		}
		for len(peers) < v.job.Inputs {
			peer, err := v.store.peer(v.job, round, len(peers))
			if peer == nil {
				return false, err
			}
			peers = append(peers, *peer)
		}
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	return peers, nil
}

// Stop ends the contexts of a group's members, if all are servers, and then waits as [Handle.Wait] does. Servers in a
// group with other members stop when those have returned.
func (g *Group) Stop(ctx context.Context) error {
	if err := g.look(func() error {
		if over, _ := g.verdict(); over {
			return nil
		}
		return prefixed(ignoreExists(g.view.store.Commit(stopName(g.view.run()), nil)))
	}); err != nil {
		return err
	}
	return g.Wait(ctx)
}

// Secret returns what [Worker.Secret] gives the members.
func (g *Group) Secret() ([]byte, error) {
	secret, err := g.view.store.Read(secretFile)
	return secret, prefixed(err)
}

// Members returns the results of a role's members, by rank, once the group is complete. O must be the result type of
// the role's task. If a result is found damaged, submitting the group again runs it again.
func Members[O any](g *Group, role string) ([]O, error) {
	i, err := g.view.job.role(role)
	if err != nil {
		return nil, err
	}
	r := g.view.job.Roles[i]
	outputs, err := outputCodec[O](r.Task)
	if err != nil {
		return nil, err
	}
	var last rounds
	if err := g.look(func() error {
		if last = g.view.rounds; last.latest.Done {
			return nil
		}
		_, err := g.verdict()
		return cmp.Or(err, errors.New("cluster: the group is not complete: call Wait first"))
	}); err != nil {
		return nil, err
	}
	results := make([]O, r.Count)
	for rank := range results {
		data, err := last.result(r.First + rank)
		if err == nil {
			results[rank], err = decode(outputs, data)
		}
		if err != nil {
			return nil, fmt.Errorf("cluster: result of %s %d: %w", role, rank, err)
		}
	}
	return results, nil
}

// outputCodec returns the codec of O, if that is what the task returns.
func outputCodec[O any](task signature) (*codec.Codec[O], error) {
	outputs, err := codec.For[O]()
	if err != nil {
		return nil, prefixed(err)
	}
	if outputs.Schema() != task.Output {
		return nil, fmt.Errorf("cluster: task %q returns %s, not %s", task.Name, task.Output, outputs.Schema())
	}
	return outputs, nil
}

func decode[O any](outputs *codec.Codec[O], data []byte) (_ O, err error) {
	defer panics.Recover(&err)
	return outputs.Unmarshal(data)
}
