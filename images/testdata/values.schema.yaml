# The chart's schema, less that of config, which "go test ./images -update" adds from the settings.
$schema: http://json-schema.org/draft-07/schema#
type: object
additionalProperties: false
definitions:
  labels: {type: object, additionalProperties: {type: string}}
properties:
  global: {type: object} # Helm gives it to a chart that is part of another
  enabled: {type: boolean} # that other chart's usual condition
  backend: {enum: [nftables, nftables-only, iptables, ipvs, winkernel]}
  apiServer: {type: string, pattern: "^(|https?://.+)$"}
  image:
    type: object
    additionalProperties: false
    properties:
      repository: {type: string}
      tag: {type: string}
      digest: {type: string}
      pullPolicy: {enum: [Always, IfNotPresent, Never]}
      pullSecrets: {type: array, items: {type: object, required: [name]}}
  config: {type: object}
  nodeSelector: {$ref: "#/definitions/labels"}
  nodeAffinity: {type: object}
  tolerations: {type: array, items: {type: object}}
  resources: {type: object}
  podAnnotations: {$ref: "#/definitions/labels"}
  podLabels: {$ref: "#/definitions/labels"}
  maxUnavailable: {type: [integer, string], minimum: 1, pattern: "^[0-9]+%$"}
  labelledNodesOnly: {type: boolean}
  otherProxy:
    type: object
    additionalProperties: false
    properties: {namespace: {type: string}, label: {type: string}, value: {type: string}}
  monitoring:
    type: object
    additionalProperties: false
    properties: {podMonitor: {type: boolean}, alerts: {type: boolean}, dashboard: {type: boolean}, labels: {$ref: "#/definitions/labels"}}
