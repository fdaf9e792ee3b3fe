package kube_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/millrace/millrace/cluster/kube"
)

type object interface {
	metav1.Object
	runtime.Object
}

var kinds = map[string]struct {
	schema.GroupVersionKind
	empty object
}{
	"jobs":       {batchv1.SchemeGroupVersion.WithKind("Job"), &batchv1.Job{}},
	"daemonsets": {appsv1.SchemeGroupVersion.WithKind("DaemonSet"), &appsv1.DaemonSet{}},
	"pods":       {corev1.SchemeGroupVersion.WithKind("Pod"), &corev1.Pod{}},
	"events":     {corev1.SchemeGroupVersion.WithKind("Event"), &corev1.Event{}},
	"nodes":      {corev1.SchemeGroupVersion.WithKind("Node"), &corev1.Node{}},
}

// A server is an API server in memory, for what a real one cannot be made to do in a test's time. It has no
// controllers: the test plays them.
type server struct {
	mu       sync.Mutex
	changed  *sync.Cond
	objects  map[string]map[string]object
	history  []event
	oldest   int            // the earliest version from which a watch may start
	down     bool           // connections are refused
	held     string         // the resource whose watches are told nothing for now
	frozen   bool           // JSON patches are refused
	refuse   error          // the answer to every request
	requests map[string]int // by verb and resource
}

type event struct {
	Type     string `json:"type"`
	Object   object `json:"object"`
	resource string
}

func newBackend(t *testing.T, opts kube.Options) (*kube.Backend, *server) {
	t.Helper()
	s := &server{objects: make(map[string]map[string]object), requests: make(map[string]int)}
	s.changed = sync.NewCond(&s.mu)
	for resource := range kinds {
		s.objects[resource] = make(map[string]object)
	}
	opts.Config = &rest.Config{Host: "api.invalid", Transport: s, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}
	opts.Claim, opts.Mount = "scratch", os.TempDir()
	b, err := kube.New("image.invalid/worker", opts)
	if err != nil {
		t.Fatal(err)
	}
	return b, s
}

// with calls f while the server is locked.
func (s *server) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	f()
}

func (s *server) put(resource string, o object) { s.with(func() { s.store(resource, "MODIFIED", o) }) }

func (s *server) drop(resource string, o object) { s.with(func() { s.store(resource, "DELETED", o) }) }

func (s *server) store(resource, change string, o object) {
	if o.GetUID() == "" {
		o.SetUID(types.UID(fmt.Sprint("uid-", len(s.history))))
		o.SetCreationTimestamp(metav1.Now())
	}
	o = o.DeepCopyObject().(object)
	o.GetObjectKind().SetGroupVersionKind(kinds[resource].GroupVersionKind)
	s.history = append(s.history, event{change, o, resource})
	o.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
	if s.objects[resource][o.GetName()] = o; change == "DELETED" {
		delete(s.objects[resource], o.GetName())
	}
}

// all returns copies of the objects of a resource, by name.
func all[T object](s *server, resource string) (found []T) {
	s.with(func() {
		for _, name := range slices.Sorted(maps.Keys(s.objects[resource])) {
			found = append(found, s.objects[resource][name].DeepCopyObject().(T))
		}
	})
	return found
}

func (s *server) jobs() []*batchv1.Job { return all[*batchv1.Job](s, "jobs") }

func (s *server) RoundTrip(r *http.Request) (response *http.Response, err error) {
	_, path, _ := strings.Cut(strings.Replace(r.URL.Path, "/namespaces/default", "", 1), "/v1/")
	resource, name, _ := strings.Cut(path, "/")
	response = &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	s.with(func() {
		if s.down {
			response, err = nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
			return
		}
		answer, failure := s.answer(r, resource, name)
		if status, ok := failure.(apierrors.APIStatus); ok {
			s := status.Status()
			s.APIVersion, s.Kind = "v1", "Status"
			answer, response.StatusCode, failure = s, int(s.Code), nil
		}
		if stream, ok := answer.(io.ReadCloser); ok {
			response.Body = stream
		} else if err = failure; err == nil {
			var body []byte
			body, err = json.Marshal(answer)
			response.Body = io.NopCloser(bytes.NewReader(body))
		}
	})
	return response, err
}

func (s *server) answer(r *http.Request, resource, name string) (any, error) {
	query, kind, old := r.URL.Query(), kinds[resource], s.objects[resource][name]
	selector, err := labels.Parse(query.Get("labelSelector"))
	switch {
	case err != nil:
		return nil, err
	case s.refuse != nil:
		return nil, s.refuse
	case name != "" && old == nil:
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: resource}, name)
	case query.Has("watch"):
		s.requests["watch "+resource]++
		from, _ := strconv.Atoi(query.Get("resourceVersion"))
		if from < s.oldest {
			return nil, apierrors.NewResourceExpired("too old")
		}
		return &stream{server: s, resource: resource, next: from - 1}, nil
	case r.Method == http.MethodPost:
		o := kind.empty.DeepCopyObject().(object)
		if err := json.NewDecoder(r.Body).Decode(o); err != nil {
			return nil, err
		}
		if s.objects[resource][o.GetName()] != nil {
			return nil, apierrors.NewAlreadyExists(schema.GroupResource{Resource: resource}, o.GetName())
		}
		s.store(resource, "ADDED", o)
		return o, nil
	case r.Header.Get("Content-Type") == string(types.JSONPatchType):
		return s.swap(r.Body, resource, old.DeepCopyObject().(object))
	case r.Method == http.MethodPatch:
		o := old.DeepCopyObject().(object)
		defer s.store(resource, "MODIFIED", o)
		return o, json.NewDecoder(r.Body).Decode(o)
	case name != "":
		if r.Method == http.MethodDelete {
			s.store(resource, "DELETED", old)
		}
		return old, nil
	}
	s.requests["scan "+resource]++
	items := slices.DeleteFunc(slices.Collect(maps.Values(s.objects[resource])), func(o object) bool { return !selector.Matches(labels.Set(o.GetLabels())) })
	if r.Method == http.MethodDelete {
		for _, o := range items {
			s.store(resource, "DELETED", o)
		}
	}
	return map[string]any{
		"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind + "List", "items": items,
		"metadata": metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.history) + 1)},
	}, nil
}

// swap applies a JSON patch that tests and replaces annotations.
func (s *server) swap(patch io.Reader, resource string, o object) (object, error) {
	var steps []struct{ Op, Path, Value string }
	if err := json.NewDecoder(patch).Decode(&steps); err != nil {
		return nil, err
	}
	for _, step := range steps {
		key := strings.ReplaceAll(strings.TrimPrefix(step.Path, "/metadata/annotations/"), "~1", "/")
		if s.frozen || step.Op == "test" && o.GetAnnotations()[key] != step.Value {
			return nil, apierrors.NewInvalid(kinds[resource].GroupKind(), o.GetName(), nil)
		}
		o.GetAnnotations()[key] = step.Value
	}
	s.store(resource, "MODIFIED", o)
	return o, nil
}

// A stream is the body of a watch.
type stream struct {
	*server
	resource string
	next     int
	closed   bool
	buffer   bytes.Buffer
}

func (w *stream) Read(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.buffer.Len() == 0 {
		switch {
		case w.closed || w.down:
			return 0, io.ErrUnexpectedEOF
		case w.next == len(w.history) || w.held == w.resource:
			w.changed.Wait()
		default:
			if w.next++; w.history[w.next-1].resource == w.resource {
				if err := json.NewEncoder(&w.buffer).Encode(w.history[w.next-1]); err != nil {
					return 0, err
				}
			}
		}
	}
	return w.buffer.Read(p)
}

func (w *stream) Close() error {
	w.with(func() { w.closed = true })
	return nil
}
