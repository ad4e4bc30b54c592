{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  selector:
    matchLabels: {k8s-app: {{ include "name" . }}}
  podMetricsEndpoints:
    - port: metrics
      # The label namespace is the Service's, and must not give way to the proxy's own.
      honorLabels: true
      relabelings: [{action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}]
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "name" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict) .Values.monitoring.labels (dict "grafana_dashboard" "1") | toJson }}
data:
  kube-proxy.json: |
    {{- .Files.Get "dashboard.json" | trim | nindent 4 }}
{{- end }}
