package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// An api is a client for each kind of object that the backend touches. It is built on client-go's REST client, because
// the generated clients link every API group, which is much more code to compile and to copy to workers.
type api struct {
	*server
	pods, nodes, events, jobs, daemonSets kind
}

func newAPI(config *rest.Config, namespace string, logger *slog.Logger) (api, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), batchv1.AddToScheme(scheme), appsv1.AddToScheme(scheme)); err != nil {
		return api{}, err
	}
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = cmp.Or(config.ContentType, runtime.ContentTypeProtobuf)
	config.UserAgent = cmp.Or(config.UserAgent, manager)
	config.QPS = cmp.Or(config.QPS, -1) // the server's own flow control is fairer than a guess
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return api{}, err
	}
	s, params := &server{logger: logger}, runtime.NewParameterCodec(scheme)
	group := func(path string, version schema.GroupVersion) *rest.RESTClient {
		config.APIPath, config.GroupVersion = path, &version
		client, groupErr := rest.RESTClientForConfigAndClient(config, shared)
		err = cmp.Or(err, groupErr)
		return client
	}
	core := group("/api", corev1.SchemeGroupVersion)
	a := api{
		server:     s,
		pods:       kind{s, core, params, namespace, "pods"},
		events:     kind{s, core, params, namespace, "events"},
		nodes:      kind{s, core, params, "", "nodes"},
		jobs:       kind{s, group("/apis", batchv1.SchemeGroupVersion), params, namespace, "jobs"},
		daemonSets: kind{s, group("/apis", appsv1.SchemeGroupVersion), params, namespace, "daemonsets"},
	}
	return a, err
}

// logging sends client-go's own messages, and the server's warnings, to the logger and not to standard error.
func (s *server) logging(ctx context.Context) context.Context {
	return klog.NewContext(ctx, logr.FromSlogHandler(s.logger.Handler()))
}

// A kind is the client for one kind of object in one namespace.
type kind struct {
	*server
	client    *rest.RESTClient
	params    runtime.ParameterCodec
	namespace string
	resource  string
}

func (k kind) request(verb string, options metav1.ListOptions) *rest.Request {
	return k.client.Verb(verb).NamespaceIfScoped(k.namespace, k.namespace != "").Resource(k.resource).VersionedParams(&options, k.params)
}

// do sends a request until it is answered.
func (k kind) do(ctx context.Context, verb string, request *rest.Request) (result rest.Result, err error) {
	request.Timeout(time.Minute)
	err = k.retry(ctx, func() error {
		result = request.Do(k.logging(ctx))
		return result.Error()
	})
	if err != nil {
		err = fmt.Errorf("%s %s: %w", verb, k.resource, err)
	}
	return result, err
}

// create makes an object. One of that name that exists already is no error, so that a request whose answer was lost
// can be repeated.
func (k kind) create(ctx context.Context, name string, object runtime.Object) error {
	_, err := k.do(ctx, "create", k.request("POST", metav1.ListOptions{}).Body(object))
	if apierrors.IsForbidden(err) { // a full quota is checked first
		if exists, _ := k.get(ctx, name, object.DeepCopyObject()); exists {
			return nil
		}
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// get reads an object, and reports whether it exists.
func (k kind) get(ctx context.Context, name string, into runtime.Object) (bool, error) {
	result, err := k.do(ctx, "get", k.request("GET", metav1.ListOptions{}).Name(name))
	if err != nil {
		return false, ignoreMissing(err)
	}
	return true, result.Into(into)
}

func (k kind) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	result, err := k.do(ctx, "list", k.request("GET", options))
	if err != nil {
		return nil, err
	}
	return result.Get()
}

func (k kind) watch(ctx context.Context, options metav1.ListOptions) (stream watch.Interface, err error) {
	options.Watch = true
	err = k.retry(ctx, func() error {
		// client-go takes a watch that times out for one with no events, so a list has to show that the server is there.
		if err := k.request("GET", metav1.ListOptions{Limit: 1}).Timeout(time.Minute).Do(ctx).Error(); err != nil {
			return err
		}
		stream, err = k.request("GET", options).Watch(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", k.resource, err)
	}
	return stream, nil
}

// patch changes an object, if it is still there.
func (k kind) patch(ctx context.Context, name string, form types.PatchType, patch []byte) error {
	request := k.request("PATCH", metav1.ListOptions{}).SetHeader("Content-Type", string(form))
	_, err := k.do(ctx, "patch", request.Name(name).Body(patch))
	return ignoreMissing(err)
}

// delete deletes an object, if it is still there, and whatever it owns.
func (k kind) delete(ctx context.Context, name string) error {
	options := &metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	_, err := k.do(ctx, "delete", k.request("DELETE", metav1.ListOptions{}).Name(name).Body(options))
	return ignoreMissing(err)
}

func (k kind) deleteLabelled(ctx context.Context, selector string) error {
	_, err := k.do(ctx, "delete", k.request("DELETE", metav1.ListOptions{LabelSelector: selector}))
	return err
}

func ignoreMissing(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
