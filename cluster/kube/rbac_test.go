//go:build engines

package kube_test

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/enginetest"
	"github.com/millrace/millrace/cluster/kube"
	"github.com/millrace/millrace/cluster/placement"
)

// rights notes each that a request has used, as in "list pods".
type rights struct {
	next http.RoundTripper
	mu   sync.Mutex
	used map[string]bool
}

func (r *rights) RoundTrip(request *http.Request) (*http.Response, error) {
	if _, path, namespaced := strings.Cut(request.URL.Path, "/namespaces/"); namespaced {
		parts := strings.Split(path, "/") // the namespace, the resource and perhaps a name
		verb := map[string]string{"GET": "list", "POST": "create", "DELETE": "deletecollection"}[request.Method]
		if len(parts) > 2 {
			verb = strings.ToLower(request.Method)
		} else if request.URL.Query().Has("watch") {
			verb = "watch"
		}
		r.mu.Lock()
		r.used[verb+" "+parts[1]] = true
		r.mu.Unlock()
	}
	return r.next.RoundTrip(request)
}

func TestManifestGrantsWhatIsUsedAndNoMore(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.kubectl("apply", "-f", "rbac.yaml")
	config, seen := l.configFor("millrace"), &rights{used: make(map[string]bool)}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		seen.next = next
		return seen
	})
	b := l.backend(kube.Options{Config: config})

	if _, err := b.Nodes(l.ctx); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("listing nodes gave %v, want ErrUnsupported", err)
	}
	must(t, b.Preload(l.ctx, placement.Role{}))
	started := l.start(b, launch(t, workers(2)), "exec sleep 600")
	l.until(b, started, func(s cluster.Status) bool { return s.State == cluster.Running })
	must(t, b.Stop(l.ctx, started.Processes()[1]))
	l.until(b, started, func(s cluster.Status) bool {
		return s.State == []cluster.State{cluster.Running, cluster.Stopped}[s.Index]
	})
	must(t, b.Remove(l.ctx, started.Job))
	l.awaitEmpty()

	var granted []string
	for _, rule := range enginetest.JSON[rbacv1.Role](t, l.command("get", "role", "millrace", "-o", "json")).Rules {
		for _, verb := range rule.Verbs {
			granted = append(granted, verb+" "+strings.Join(rule.Resources, ","))
		}
	}
	if slices.Sort(granted); !slices.Equal(granted, slices.Sorted(maps.Keys(seen.used))) {
		t.Errorf("granted %q, used %v", granted, seen.used)
	}

	l.kubectl("create", "clusterrole", l.name, "--verb=list", "--resource=nodes")
	l.kubectl("create", "clusterrolebinding", l.name, "--clusterrole="+l.name, "--serviceaccount="+l.name+":millrace")
	l.await("the right to list nodes", func() bool {
		nodes, _ := b.Nodes(l.ctx)
		return len(nodes) == 1 && nodes[0].Name == realNode
	})
}
