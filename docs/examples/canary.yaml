# A Service that hashes its clients, with a canary that gets a tenth of them.
apiVersion: v1
kind: Service
metadata:
  name: cache
  namespace: shop
  annotations: {kube-proxy.kubeproxy.github.io/algorithm: source-hash}
spec:
  clusterIP: 10.96.0.20
  ports: [{port: 6379}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: cache-stable
  namespace: shop
  labels: {kubernetes.io/service-name: cache}
  annotations: {kube-proxy.kubeproxy.github.io/weight: "9"}
addressType: IPv4
ports: [{name: "", port: 6379}]
endpoints:
  - addresses: [10.244.1.21]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: cache-canary
  namespace: shop
  labels: {kubernetes.io/service-name: cache}
addressType: IPv4
ports: [{name: "", port: 6379}]
endpoints:
  - addresses: [10.244.2.21]
