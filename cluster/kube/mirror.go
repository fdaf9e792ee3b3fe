package kube

import (
	"context"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/millrace/millrace/internal/shareddir"
)

// mirror keeps the session up to date with the objects of one kind that match two selectors. A watch that breaks is
// resumed where it stopped or, if the server no longer knows that place, from a new list. A request that fails for
// good ends the session.
func (s *session) mirror(k kind, example runtime.Object, labels, fields string) {
	check := func(err error) error {
		if err != nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) && !outrun(err) {
			s.end(err)
		}
		return err
	}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			o.LabelSelector, o.FieldSelector = labels, fields
			list, err := k.list(ctx, o)
			return list, check(err)
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			o.LabelSelector, o.FieldSelector = labels, fields
			stream, err := k.watch(ctx, o)
			return stream, check(err)
		},
	}
	listed := make(chan struct{})
	s.listed = append(s.listed, listed)
	into := &store{post: s.post, listed: sync.OnceFunc(func() { close(listed) })}
	reflector := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(source, listsInFull{}), example, into,
		cache.ReflectorOptions{Name: k.resource})
	s.running.Go(func() {
		for {
			// Errors that matter have been through check. The rest call for a new list.
			_ = reflector.ListAndWatchWithContext(s.ctx)
			if shareddir.Sleep(s.ctx, time.Second) != nil {
				return
			}
		}
	})
}

// listsInFull tells client-go not to stream lists, which needs a recent etcd.
type listsInFull struct{}

func (listsInFull) IsWatchListSemanticsUnSupported() bool { return true }

// A store is a [cache.ReflectorStore] that posts what it is told.
type store struct {
	post   func(change)
	listed func()
	known  map[types.UID]metav1.Object
}

func (s *store) Add(item any) error {
	object := slim(item)
	s.known[object.GetUID()] = object
	s.post(change{object: object})
	return nil
}

func (s *store) Update(item any) error { return s.Add(item) }

func (s *store) Delete(item any) error {
	object := slim(item)
	delete(s.known, object.GetUID())
	s.post(change{object: object, gone: true})
	return nil
}

func (s *store) Replace(items []any, _ string) error {
	missing := s.known
	s.known = make(map[types.UID]metav1.Object, len(items))
	for _, item := range items {
		_ = s.Add(item)
		delete(missing, item.(metav1.Object).GetUID())
	}
	for _, object := range missing {
		s.post(change{object: object, gone: true})
	}
	s.listed()
	return nil
}

func (s *store) Resync() error { return nil }

// slim drops the bulk of an object, which is what the backend wrote itself.
func slim(item any) metav1.Object {
	switch o := item.(type) {
	case *corev1.Pod:
		o.Spec = corev1.PodSpec{NodeName: o.Spec.NodeName}
	case *batchv1.Job:
		o.Spec.Template = corev1.PodTemplateSpec{}
	}
	object := item.(metav1.Object)
	object.SetManagedFields(nil)
	return object
}
