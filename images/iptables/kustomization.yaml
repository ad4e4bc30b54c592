# kube-proxy-iptables, in the variant that the node uses.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
components: [../xtables]
configMapGenerator:
  - {name: kube-proxy-linux, namespace: kube-system, files: [config.yaml]}
patches:
  - target: {kind: DaemonSet}
    patch: |
      - {op: replace, path: /spec/template/spec/initContainers/0/command, value: [kube-proxy-iptables]}
      - {op: replace, path: /spec/template/spec/containers/0/command, value: [kube-proxy-iptables]}
