# kube-proxy-winkernel as a HostProcess pod. Set the image, the API server and
# the network. The account is kubeadm's; it needs the role system:node-proxier.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-proxy-winkernel
  namespace: kube-system
spec:
  selector:
    matchLabels: {k8s-app: kube-proxy-winkernel}
  template:
    metadata:
      labels: {k8s-app: kube-proxy-winkernel}
    spec:
      os: {name: windows}
      nodeSelector: {kubernetes.io/os: windows}
      tolerations: [{operator: Exists}]
      priorityClassName: system-node-critical
      serviceAccountName: kube-proxy
      hostNetwork: true
      securityContext:
        windowsOptions:
          hostProcess: true
          runAsUserName: NT AUTHORITY\SYSTEM
      containers:
        - name: kube-proxy
          image: registry.example/kube-proxy
          command: ['%CONTAINER_SANDBOX_MOUNT_POINT%\kube-proxy\kube-proxy-winkernel.exe']
          args:
            - --api-server=https://192.0.2.10:6443
            - --network-name=cbr0
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          readinessProbe:
            httpGet: {path: /readyz, port: 10256}
