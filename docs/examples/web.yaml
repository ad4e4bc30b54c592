# One Service with three pods, for kube-proxy-nftables --manifests.
apiVersion: v1
kind: Node
metadata:
  name: node-a
status:
  addresses:
    - {type: InternalIP, address: 192.168.0.11}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  clusterIP: 10.96.0.10
  ports:
    - port: 80
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-1
  labels:
    kubernetes.io/service-name: web
addressType: IPv4
ports:
  - port: 8080
endpoints:
  - addresses: [10.244.1.11]
  - addresses: [10.244.1.12]
  - addresses: [10.244.1.13]
