//go:build kube

package backend

import (
	"flag"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/kube"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/examples/internal/cli"
)

func kubeFlags(flags *flag.FlagSet) opener {
	var opts kube.Options
	image := flags.String("kube-image", "", "run pods in `IMAGE`, which need only be able to run this binary")
	template := flags.String("kube-template", "", "start pods from the metadata and spec in `FILE`.yaml")
	flags.StringVar(&opts.Namespace, "kube-namespace", "", "use namespace `NAME`, not that of the kubeconfig or of this pod")
	flags.StringVar(&opts.Claim, "kube-claim", "", "the PersistentVolumeClaim `NAME` that holds the job's files")
	flags.StringVar(&opts.Mount, "kube-mount", "", "the `DIR` at which this program sees that claim")
	flags.DurationVar(&opts.StartTimeout, "kube-deadline", 0, "give up on pods that have not started after `D` (default 15m)")
	return func(nodes []placement.Node) (cluster.Backend, error) {
		if *image == "" && *template == "" {
			return nil, cli.Usagef("-backend kube needs -kube-image or -kube-template")
		}
		if *template != "" {
			text, err := os.ReadFile(*template)
			if err != nil {
				return nil, cli.BadInput(err)
			}
			var pod corev1.Pod // so that a pod's own manifest will do
			if err := yaml.UnmarshalStrict(text, &pod); err != nil {
				return nil, cli.BadInput(fmt.Errorf("%s: %w", *template, err))
			}
			opts.Template = &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
		}
		opts.Nodes = nodes
		b, err := kube.New(*image, opts)
		if err != nil {
			return nil, cli.BadInput(err)
		}
		return b, nil
	}
}
