# kube-proxy-nftables, with the means to remove what another mode has left.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
components: [../xtables]
configMapGenerator:
  - {name: kube-proxy-linux, namespace: kube-system, files: [config.yaml]}
