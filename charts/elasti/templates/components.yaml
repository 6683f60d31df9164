{{- /* What the operator, the resolver and the agent each have one of. */}}
{{- $global := .Values.global | default dict }}
{{- $all := include "elasti.components" . | fromYaml }}
{{- range $kind, $c := $all }}
{{- $values := $c.values }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $c.name }}
  namespace: {{ $.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" $ "c" $c "labels" (list ($global.serviceAccount).labels ($values.serviceAccount).labels) "annotations" (list ($global.serviceAccount).annotations ($values.serviceAccount).annotations)) | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $c.service }}
  namespace: {{ $.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" $ "c" $c "labels" (list $global.serviceLabels ($values.service).labels) "annotations" (list $global.serviceAnnotations ($values.service).annotations)) | nindent 2 }}
spec:
  {{- if eq $kind "agent" }}
  clusterIP: None
  {{- else }}
  type: {{ ($values.service).type | default "ClusterIP" }}
  {{- end }}
  {{- /* The operator learns the resolvers' and the agents' addresses, in both families, from their Service's slices. */}}
  ipFamilyPolicy: PreferDualStack
  selector: {{ toJson $c.selector }}
  ports:
    - {name: {{ $c.portName }}, port: {{ $c.port }}, targetPort: {{ $c.port }}}
{{- if and (not $c.isDaemonSet) (include "elasti.on" (list ($values.podDisruptionBudget).enabled true)) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $c.name }}
  namespace: {{ $.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" $ "c" $c) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ toJson $c.selector }}}
{{- end }}
{{- /* Where policies are mirrored, the base of those has the rule for the resolvers' admin port. */}}
{{- if and (include "elasti.on" (list ($.Values.networkPolicy).enabled false)) (not (and (eq $kind "resolver") (include "elasti.mirror" $))) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $c.name }}
  namespace: {{ $.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" $ "c" $c) | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ toJson $c.selector }}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ $c.port }}}]
      from: {{ include "elasti.adminPeers" (list $ $c) }}
    {{- if eq $kind "resolver" }}
    # 8012 is where KubeElasti's resolvers, which have the same labels, take traffic during an upgrade.
    - ports: [{port: {{ $c.firstPort }}, endPort: {{ $c.lastPort }}}, {port: 8012}]
    {{- end }}
{{- end }}
{{- if include "elasti.on" (list $global.enableMonitoring false) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $c.name }}-metrics-monitor
  namespace: {{ $.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" $ "c" $c "labels" (list ($values.serviceMonitor).labels) "annotations" (list ($values.serviceMonitor).annotations)) | nindent 2 }}
spec:
  selector: {matchLabels: {{ toJson $c.selector }}}
  endpoints:
    - {port: {{ $c.portName }}, path: /metrics}
{{- end }}
{{- end }}
