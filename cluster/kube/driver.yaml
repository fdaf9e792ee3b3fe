# A shared volume, and a pod from which to run drivers. It needs rbac.yaml.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: scratch}
spec:
  # Add a storageClassName if the default class cannot be mounted on several nodes.
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: driver}
spec:
  serviceAccountName: millrace
  # This user must be able to write to the volume.
  securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
  shareProcessNamespace: true
  volumes: [{name: scratch, persistentVolumeClaim: {claimName: scratch}}]
  containers:
    - name: driver
      image: debian:12
      command: [sleep, infinity]
      volumeMounts: [{name: scratch, mountPath: /scratch}]
