apiVersion: kube-proxy.kubeproxy.github.io/v1
kind: NFTablesConfiguration
clusterCIDRs: [10.244.0.0/16]
conntrackMaxPerCore: 0 # the table belongs to the machine that kind runs on
oomScoreAdj: -997
