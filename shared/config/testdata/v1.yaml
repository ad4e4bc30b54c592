apiVersion: kube-proxy.kubeproxy.github.io/v1
kind: NFTablesConfiguration
kubeconfig: /etc/kube-proxy/kubeconfig
apiServer: https://192.0.2.1:6443
manifests: ""
nodeName: node-1
nodeIPs: [192.0.2.11, "2001:db8::11"]
detectLocal: ClusterCIDR
clusterCIDRs:
  - 10.244.0.0/16
bridgeInterface: ""
interfaceNamePrefix: ""
nodePortAddresses: [localhost, 192.0.2.0/24]
externalIPRanges: []
masqueradeAll: true
masqueradeBit: 0
syncPeriod: 1m
minSyncPeriod: 1s
conntrackMaxPerCore: 0
conntrackMin: 5
conntrackTCPTimeoutEstablished: 2h
conntrackTCPTimeoutCloseWait: 0s
conntrackUDPTimeout: 45s
conntrackUDPTimeoutStream: 3m
conntrackTCPBeLiberal: true
healthAddress: off
metricsAddress: "[::1]:9000"
profiling: true
oomScoreAdj: 0
logFormat: json
verbosity: 2
