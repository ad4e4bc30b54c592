# What iptables-legacy needs: a raw socket, and the lock that it shares with the
# node's other programs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/securityContext/capabilities/add/-
        value: NET_RAW
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: xtables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
      - op: add
        path: /spec/template/spec/initContainers/0/volumeMounts/-
        value: {name: xtables-lock, mountPath: /run/xtables.lock}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: xtables-lock, mountPath: /run/xtables.lock}
