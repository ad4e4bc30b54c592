apiVersion: kube-proxy.kubeproxy.github.io/v1
kind: IPTablesConfiguration
oomScoreAdj: -997 # what the kubelet gives; a lower one takes CAP_SYS_RESOURCE
