apiVersion: kube-proxy.kubeproxy.github.io/v1
kind: WinKernelConfiguration
networkName: cbr0
