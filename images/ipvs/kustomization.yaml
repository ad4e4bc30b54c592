# kube-proxy-ipvs. The init container loads ip_vs, the one module that the kernel
# does not load on demand.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
components: [../xtables]
configMapGenerator:
  - {name: kube-proxy-linux, namespace: kube-system, files: [config.yaml]}
patches:
  - target: {kind: DaemonSet}
    patch: |
      - {op: replace, path: /spec/template/spec/initContainers/0/command, value: [kube-proxy-ipvs]}
      - {op: replace, path: /spec/template/spec/containers/0/command, value: [kube-proxy-ipvs]}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: modules, hostPath: {path: /lib/modules}}
      - op: add
        path: /spec/template/spec/initContainers/0/volumeMounts/-
        value: {name: modules, mountPath: /lib/modules, readOnly: true}
