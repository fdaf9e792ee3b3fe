//go:build !kube

package backend

import (
	"flag"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/examples/internal/cli"
)

func kubeFlags(*flag.FlagSet) opener {
	return func([]placement.Node) (cluster.Backend, error) {
		return nil, cli.Usagef("this build leaves Kubernetes out: build with -tags kube")
	}
}
