# For "promtool test rules". Each node has one story, with a sample every minute.
rule_files: [../alerts.yaml]
tests:
  - interval: 1m
    input_series:
      # Changes always wait at the moment of a scrape, and are always written.
      - {series: 'kubeproxy_sync_proxy_rules_last_timestamp_seconds{instance="busy",ip_family="IPv4"}', values: 0+60x30}
      - {series: 'kubeproxy_sync_proxy_rules_last_queued_timestamp_seconds{instance="busy",ip_family="IPv4"}', values: 1+60x30}
      # It has a long sync period, and nothing to do.
      - {series: 'kubeproxy_sync_proxy_rules_last_timestamp_seconds{instance="idle",ip_family="IPv4"}', values: 2+0x30}
      - {series: 'kubeproxy_sync_proxy_rules_last_queued_timestamp_seconds{instance="idle",ip_family="IPv4"}', values: 1+0x30}
      - {series: 'kubeproxy_sync_proxy_rules_last_timestamp_seconds{instance="stuck",ip_family="IPv4"}', values: 1+0x30}
      - {series: 'kubeproxy_sync_proxy_rules_last_queued_timestamp_seconds{instance="stuck",ip_family="IPv4"}', values: 2+0x30}
      - {series: 'kubeproxy_sync_proxy_rules_last_queued_timestamp_seconds{instance="new",ip_family="IPv4"}', values: 1+0x30}
      - {series: 'kubeproxy_view_age_seconds{instance="idle"}', values: 119+0x30}
      - {series: 'kubeproxy_view_age_seconds{instance="cut-off"}', values: 0+60x30}
      - {series: 'kubeproxy_sync_failures_total{instance="busy",ip_family="IPv4"}', values: 0+0x16 1+0x13}
      - {series: 'kubeproxy_sync_failures_total{instance="stuck",ip_family="IPv4"}', values: 0+6x30}
      - {series: 'kubeproxy_repairs_total{instance="busy",ip_family="IPv4"}', values: 0+0x9 1+0x4 2+0x15}
      - {series: 'kubeproxy_repairs_total{instance="contested",ip_family="IPv4"}', values: 0+0x9 1+0x4 2 3+0x14}
      # A node dies, and the API notices within a minute.
      - {series: 'kubeproxy_ejections_total{instance="busy",ip_family="IPv4",cause="silent"}', values: 0+0x16 30+0x13}
      - {series: 'kubeproxy_ejections_total{instance="idle",ip_family="IPv4",cause="refusing"}', values: 0+6x30}
      # One Service is without endpoints for good, and another during a rollout. A third drops whom its source ranges bar.
      - {series: 'kubeproxy_service_connections_total{instance="busy",namespace="shop",service="down",port="http",result="rejected"}', values: 0+5x30}
      - {series: 'kubeproxy_service_connections_total{instance="idle",namespace="shop",service="down",port="http",result="rejected"}', values: 0+5x30}
      - {series: 'kubeproxy_service_connections_total{instance="busy",namespace="shop",service="web",port="http",result="rejected"}', values: 0+0x16 900+0x13}
      - {series: 'kubeproxy_service_connections_total{instance="busy",namespace="shop",service="admin",port="http",result="dropped"}', values: 0+600x30}
      - {series: 'kubeproxy_service_ports_over_limit{instance="busy"}', values: 7+0x70}
      - {series: 'kubeproxy_service_ports_over_limit{instance="idle"}', values: 0+0x70}
    alert_rule_test:
      - alertname: KubeProxyRulesStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: stuck, ip_family: IPv4}
            exp_annotations: {summary: Changes of Services are not reaching the IPv4 rules of stuck.}
      - {alertname: KubeProxyNeverSynced, eval_time: 5m, exp_alerts: []}
      - alertname: KubeProxyNeverSynced
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: new, ip_family: IPv4}
            exp_annotations: {summary: The proxy on new has written no IPv4 rules since it started.}
      - alertname: KubeProxyViewStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: cut-off}
            exp_annotations: {summary: "The proxy on cut-off hears nothing from the API server, and serves the endpoints that it last knew."}
      - alertname: KubeProxySyncsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck, ip_family: IPv4}
            exp_annotations: {summary: The kernel of stuck keeps refusing IPv4 rules.}
      - alertname: KubeProxyRulesRepaired
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: contested, ip_family: IPv4}
            exp_annotations: {summary: Something keeps removing or altering the IPv4 rules of contested.}
      - alertname: KubeProxyEndpointStaysDead
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: idle, ip_family: IPv4, cause: refusing}
            exp_annotations: {summary: The proxy on idle keeps ejecting refusing endpoints that the API lists as ready.}
      - alertname: KubeProxyServiceRejecting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, service: down, port: http}
            exp_annotations: {summary: "Clients keep connecting to shop/down:http, which has no endpoint to serve them."}
      - alertname: KubeProxyPortsOverLimit
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, instance: busy}
            exp_annotations: {summary: The proxy on busy reports some Services only as a sum; raise its --metrics-max-ports.}
