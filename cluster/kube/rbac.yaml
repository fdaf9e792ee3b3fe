# The least that a driver needs, in the namespace of its jobs. Workers need nothing.
apiVersion: v1
kind: ServiceAccount
metadata: {name: millrace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: millrace}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, deletecollection]
  # To say why a pod was never created or never started.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Only for Preload.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: millrace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: millrace}
subjects:
  - {kind: ServiceAccount, name: millrace}
