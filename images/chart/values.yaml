# nftables, nftables-only, iptables, ipvs or winkernel, as the folders beside this one.
backend: nftables

# Required: a URL that nodes reach without a Service, such as the one in the kubelet's kubeconfig.
apiServer: ""

image:
  repository: "" # the default is a placeholder, since no image is published
  tag: dev
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The fields of the configuration file, less apiVersion and kind. Most clusters want clusterCIDRs.
config: {}

nodeSelector: {} # kubernetes.io/os is added
nodeAffinity: {}
tolerations: [{operator: Exists}]
resources:
  requests: {cpu: 50m, memory: 64Mi}
podAnnotations: {}
podLabels: {}

# How many nodes an update takes at a time.
maxUnavailable: 10%

# Runs only on the nodes with the label kube-proxy.kubeproxy.github.io/modern=true.
labelledNodesOnly: false

# On Linux, no pod starts on a node while one of this other proxy is there, and the reverse.
otherProxy: {namespace: kube-system, label: k8s-app, value: kube-proxy}

monitoring:
  # These two are the Prometheus Operator's.
  podMonitor: false # also serves the metrics on every address of the node, unless config says where
  alerts: false
  dashboard: false # a ConfigMap with the label grafana_dashboard=1, for Grafana's sidecar to load
  labels: {} # for all three
