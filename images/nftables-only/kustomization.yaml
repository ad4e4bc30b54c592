# kube-proxy-nftables from the small image, with NET_ADMIN alone and no file of
# the node's. It cannot remove the iptables rules that another mode has left.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: localhost/kube-proxy, newName: localhost/kube-proxy-nftables}
configMapGenerator:
  - {name: kube-proxy-linux, namespace: kube-system, files: [config.yaml]}
