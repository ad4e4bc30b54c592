# Prometheus alerting rules. Name this file in rule_files, or put its groups in
# the spec of a PrometheusRule. docs/troubleshooting.md has a row for each alert.
groups:
  - name: kube-proxy
    rules:
      - alert: KubeProxyRulesStale
        expr: |
          time() - kubeproxy_sync_proxy_rules_last_timestamp_seconds > 120
          and kubeproxy_sync_proxy_rules_last_queued_timestamp_seconds > kubeproxy_sync_proxy_rules_last_timestamp_seconds
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Changes of Services are not reaching the {{ $labels.ip_family }} rules of {{ $labels.instance }}.
      - alert: KubeProxyNeverSynced
        expr: kubeproxy_sync_proxy_rules_last_queued_timestamp_seconds unless kubeproxy_sync_proxy_rules_last_timestamp_seconds
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The proxy on {{ $labels.instance }} has written no {{ $labels.ip_family }} rules since it started.
      - alert: KubeProxyViewStale
        expr: kubeproxy_view_age_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: The proxy on {{ $labels.instance }} hears nothing from the API server, and serves the endpoints that it last knew.
      - alert: KubeProxySyncsFailing
        expr: increase(kubeproxy_sync_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The kernel of {{ $labels.instance }} keeps refusing {{ $labels.ip_family }} rules.
      # Not for a single repair, which is what one reload of a firewall costs.
      - alert: KubeProxyRulesRepaired
        expr: increase(kubeproxy_repairs_total[1h]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: Something keeps removing or altering the {{ $labels.ip_family }} rules of {{ $labels.instance }}.
      # An ejected endpoint is tried every few seconds, and counts again each time that it fails.
      - alert: KubeProxyEndpointStaysDead
        expr: increase(kubeproxy_ejections_total[3m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The proxy on {{ $labels.instance }} keeps ejecting {{ $labels.cause }} endpoints that the API lists as ready.
      # Drops are left out: source ranges ask for them, and a Local policy causes them on every node without a pod.
      - alert: KubeProxyServiceRejecting
        expr: sum by (namespace, service, port) (rate(kubeproxy_service_connections_total{result="rejected"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Clients keep connecting to {{ $labels.namespace }}/{{ $labels.service }}:{{ $labels.port }}, which has no endpoint to serve them.
      - alert: KubeProxyPortsOverLimit
        expr: kubeproxy_service_ports_over_limit > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The proxy on {{ $labels.instance }} reports some Services only as a sum; raise its --metrics-max-ports.
