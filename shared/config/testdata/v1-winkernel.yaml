apiVersion: kube-proxy.kubeproxy.github.io/v1
kind: WinKernelConfiguration
networkName: vxlan0
sourceVip: 10.244.1.2
enableDSR: true
forwardHealthCheckVip: true
rootHnsEndpointName: root
windowsRunAsService: true
