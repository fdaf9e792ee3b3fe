package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/cluster/placement"
)

func submitGroup(t *testing.T, b cluster.Backend, roles []cluster.Role, opts cluster.Options) *cluster.Group {
	t.Helper()
	g, err := cluster.SubmitGroup(t.Context(), b, roles, opts)
	must(t, err)
	t.Cleanup(func() { must(t, g.Close()) })
	return g
}

// role returns a role whose members run f.
func role[O any](name string, count int, f func(context.Context, *cluster.Worker) (O, error)) cluster.Role {
	task := cluster.NewTask(name, func(ctx context.Context, _ struct{}) (O, error) { return f(ctx, cluster.Self(ctx)) })
	return cluster.Role{Name: name, Count: count, Run: task.With(struct{}{})}
}

func members[O any](t *testing.T, g *cluster.Group, role string) []O {
	t.Helper()
	must(t, g.Wait(t.Context()))
	results, err := cluster.Members[O](g, role)
	must(t, err)
	return results
}

func TestAGroupResumesFromItsCheckpointsAfterAPreemptionAt20Hours(t *testing.T) {
	for _, requeue := range []bool{false, true} {
		script := []clustertest.Fault{{At: 20*time.Hour + 30*time.Minute, Kind: clustertest.Preempt, Rank: 3}}
		synctest.Test(t, func(t *testing.T) {
			b := newFake(t, clustertest.Options{Script: script, Requeue: requeue})
			trainer := role("trainer", 4, func(ctx context.Context, w *cluster.Worker) (string, error) {
				hours, err := w.Load("hours")
				from := len(hours)
				for err == nil && len(hours) < 24 {
					if err = errors.Join(sleep(ctx, time.Hour), w.Barrier(ctx)); err == nil {
						hours = append(hours, 0)
						err = w.Save("hours", hours)
					}
				}
				return fmt.Sprint("attempt ", w.Attempt, " from hour ", from), err
			})
			g := submitGroup(t, b, []cluster.Role{trainer}, cluster.Options{Retry: cluster.Retry{Failures: cluster.Never}})
			if got := members[string](t, g, "trainer"); !slices.Equal(got, slices.Repeat([]string{"attempt 2 from hour 20"}, 4)) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestNoMemberBeginsUntilAllHaveStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{StartDelay: time.Minute})
		r := role("member", 4, func(ctx context.Context, w *cluster.Worker) (time.Time, error) {
			peers, err := w.Peers(ctx, "member")
			if err == nil && (len(peers) != 4 || peers[w.Rank].Node != w.Node) {
				err = cluster.Permanent(fmt.Errorf("the peers are %v", peers))
			}
			return time.Now(), err
		})
		g := submitGroup(t, b, []cluster.Role{r}, cluster.Options{Strategy: placement.StrictSpread})
		first := slices.MinFunc(members[time.Time](t, g, "member"), time.Time.Compare)
		nodes := map[string]bool{}
		for _, s := range g.Processes() {
			if nodes[s.Node] = true; first.Before(s.Started) {
				t.Errorf("a task began at %v, before %+v", first, s)
			}
		}
		if len(nodes) != 4 {
			t.Errorf("the members lay on %v", nodes)
		}
	})
}

func TestAMembersErrorRestartsAllInTheSameProcesses(t *testing.T) {
	for name, test := range map[string]struct {
		err      error
		until    int // the last attempt that fails
		attempts int
		fails    bool
	}{
		"mended":    {errors.New("planted"), 3, 4, false},
		"spent":     {errors.New("planted"), 9, 4, true},
		"permanent": {cluster.Permanent(errors.New("planted")), 9, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newFake(t, clustertest.Options{})
				var begun atomic.Int32
				g := submitGroup(t, b, []cluster.Role{
					role("quick", 1, func(context.Context, *cluster.Worker) (int32, error) { return begun.Add(1), nil }),
					role("slow", 2, func(ctx context.Context, w *cluster.Worker) (int, error) {
						if err := sleep(ctx, time.Minute); err != nil || w.Rank == 0 || w.Attempt > test.until {
							return 0, err
						}
						return 0, test.err
					}),
				}, cluster.Options{})
				err := g.Wait(t.Context())
				if int(begun.Load()) != test.attempts || len(g.Processes()) != 3 || (err != nil) != test.fails {
					t.Fatalf("%d attempts in %d processes, error %v", begun.Load(), len(g.Processes()), err)
				}
				if test.fails {
					wantError(t, err, cluster.ErrFailed, fmt.Sprintf("slow 1: failed (attempt %d): planted", test.attempts))
					_, err = cluster.Members[int](g, "slow")
					wantError(t, err, cluster.ErrFailed)
				}
			})
		})
	}
}

func TestTheEchoOfAPeersDeathIsNotAFailure(t *testing.T) {
	for _, requeue := range []bool{false, true} {
		script := []clustertest.Fault{{At: time.Minute, Kind: clustertest.Preempt, Rank: 1}}
		synctest.Test(t, func(t *testing.T) {
			b := newFake(t, clustertest.Options{Script: script, Requeue: requeue})
			connection := make(chan struct{})
			r := role("member", 2, func(ctx context.Context, w *cluster.Worker) (int, error) {
				switch {
				case w.Attempt > 1:
					return w.Attempt, nil
				case w.Rank == 0:
					<-connection
					return 0, errors.New("connection reset by peer")
				}
				<-ctx.Done()
				close(connection)
				time.Sleep(10 * time.Second) // It is slow to die, so its peer's error is heard first.
				return 0, ctx.Err()
			})
			g := submitGroup(t, b, []cluster.Role{r}, cluster.Options{Retry: cluster.Retry{Failures: cluster.Never}})
			if members[int](t, g, "member"); progress(t, g.Handle).Failures != 0 || progress(t, g.Handle).Preemptions != 1 {
				t.Errorf("got %+v", progress(t, g.Handle))
			}
		})
	}
}

func TestAGroupThatKeepsDyingNamesTheMember(t *testing.T) {
	script := every(4, clustertest.OutOfMemory)
	for i := range script {
		script[i].Role, script[i].Rank = "member", 2
	}
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{Script: script})
		r := role("member", 3, func(ctx context.Context, _ *cluster.Worker) (int, error) { return 0, sleep(ctx, time.Hour) })
		err := submitGroup(t, b, []cluster.Role{r}, cluster.Options{}).Wait(t.Context())
		if wantError(t, err, cluster.ErrFailed, "member 2: out of memory (attempt 4)"); b.Placed() > 0 {
			t.Error("processes are left")
		}
	})
}

func TestWaitingForAMemberThatHasReturnedIsAnError(t *testing.T) {
	quitter := role("quitter", 1, func(context.Context, *cluster.Worker) (int, error) { return 0, nil })
	server := quitter
	server.Server = true
	for want, roles := range map[string][]cluster.Role{
		"quitter 0 returned without reaching it": {quitter, role("waiter", 1, func(ctx context.Context, w *cluster.Worker) (int, error) {
			return 0, w.Barrier(ctx)
		})},
		"quitter 0 returned without reporting that it was ready": {server, role("waiter", 1, func(ctx context.Context, w *cluster.Worker) ([]cluster.Peer, error) {
			return w.Peers(ctx, "quitter")
		})},
		`there is no role "quiter"`: {quitter, role("waiter", 1, func(ctx context.Context, w *cluster.Worker) (int, error) {
			return 0, w.Barrier(ctx, "waiter", "quiter")
		})},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newFake(t, clustertest.Options{})
			wantError(t, submitGroup(t, b, roles, cluster.Options{}).Wait(t.Context()), cluster.ErrFailed, want)
		})
	}
}

func TestServersAreFoundAgainAfterARestartAndStoppedByAnOnlooker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{Script: every(1, clustertest.NodeLoss)})
		server := role("server", 2, func(ctx context.Context, w *cluster.Worker) ([]byte, error) {
			if err := errors.Join(sleep(ctx, 10*time.Second), w.Ready(fmt.Sprint(w.Node, "/", w.Attempt))); err != nil {
				return nil, err
			}
			if <-ctx.Done(); !errors.Is(context.Cause(ctx), cluster.ErrServerStopped) {
				return nil, ctx.Err()
			}
			return w.Secret()
		})
		server.Server = true
		g := submitGroup(t, b, []cluster.Role{server}, cluster.Options{Dir: "group", Timeout: time.Second})
		for _, want := range []string{"node-0/1", "node-1/2"} {
			if peers, err := g.Ready(t.Context()); err != nil || len(peers) != 2 || peers[1].Address != want || peers[1].Rank != 1 {
				t.Errorf("got %+v, %v; want %s", peers, err, want)
			}
			time.Sleep(55 * time.Second)
		}
		_, err := cluster.Members[[]byte](g, "server")
		wantError(t, err, nil, "not complete")
		onlooker, err := cluster.OpenGroup(b, "group")
		must(t, err)
		must(t, onlooker.Stop(t.Context()))
		secret, err := g.Secret()
		if got := members[[]byte](t, g, "server"); err != nil || len(secret) != 32 || !bytes.Equal(got[0], secret) {
			t.Errorf("the secret is %x, %v; the members had %x", secret, err, got)
		}
	})
}

func TestRolesAreChecked(t *testing.T) {
	b := clustertest.New(clustertest.Options{})
	defer b.Close()
	run := square.With(1)
	for want, roles := range map[string][]cluster.Role{
		"at least one member": {{Name: "a", Run: run}},
		"lower-case":          {{Name: "Head", Count: 1, Run: run}},
		"inner hyphens":       {{Name: "head-", Count: 1, Run: run}},
		"two of that name":    {{Name: "a", Count: 1, Run: run}, {Name: "a", Count: 1, Run: run}},
		"the count is -1":     {{Name: "a", Count: -1, Run: run}},
		"nothing to run":      {{Name: "a", Count: 1}},
		"CPU":                 {{Name: "a", Count: 17, Run: run}},
	} {
		_, err := cluster.SubmitGroup(t.Context(), b, roles, cluster.Options{})
		wantError(t, err, nil, want)
	}
}

func TestStubsStandInForCommands(t *testing.T) {
	stubs := map[string]clustertest.Stub{
		"database": func(ctx context.Context, _, _ []string, _ io.Reader, _ io.Writer) error { return sleep(ctx, time.Hour) },
		"env": func(_ context.Context, _, env []string, _ io.Reader, stdout io.Writer) error {
			_, err := io.WriteString(stdout, strings.Join(env, " "))
			return err
		},
	}
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{Commands: stubs})
		g := submitGroup(t, b, []cluster.Role{
			{Name: "data-base", Count: 2, Server: true, Run: shell.With(cluster.Command{Args: []string{"database"}, Port: 5432})},
			{Name: "client", Count: 1, Run: shell.With(cluster.Command{Args: []string{"env"}, Env: []string{"A=b"}})},
		}, cluster.Options{})
		want := "MILLRACE_ROLE=client MILLRACE_NODE=node-0 MILLRACE_HOST=127.0.0.1 MILLRACE_RANK=0 MILLRACE_RANKS=1 MILLRACE_INPUT=2 " +
			"MILLRACE_ATTEMPT=1 MILLRACE_HOSTS_DATA_BASE=127.0.0.1,127.0.0.1 MILLRACE_HOSTS_CLIENT=127.0.0.1 A=b"
		if got := members[[]byte](t, g, "client"); string(got[0]) != want {
			t.Errorf("got %q", got)
		}
		if peers, err := g.Ready(t.Context()); err != nil || peers[0].Address != "127.0.0.1:5432" {
			t.Errorf("got %v, %v", peers, err)
		}
		job := submit(t, b, shell, []cluster.Command{{Args: []string{"rm"}}}, cluster.Options{})
		wantError(t, job.Wait(t.Context()), cluster.ErrFailed, "(attempt 1): rm: no stub")
	})
}
