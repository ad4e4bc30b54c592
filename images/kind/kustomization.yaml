# For the cluster of cluster.yaml. It is also a pattern for an overlay of your own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../nftables]
configMapGenerator:
  - {name: kube-proxy-api-server, namespace: kube-system, literals: ["url=https://kind-control-plane:6443"]}
  - {name: kube-proxy-linux, namespace: kube-system, behavior: replace, files: [config.yaml]}
