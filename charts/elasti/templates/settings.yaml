{{- /* By these, `elasti init` gives the same answer as the operator, whoever runs it. They hold no secret. */}}
{{- $all := include "elasti.components" . | fromYaml }}
{{- $name := "elasti-groups" }}
{{- $agentMarker := "elasti-agent" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  {{- include "elasti.meta" (dict "root" .) | nindent 2 }}
data:
  sleepRecipes: {{ include "elasti.recipes" . | quote }}
  cronJobs: {{ include "elasti.on" (list (.Values.cronJobs).enabled true) | empty | not | quote }}
  resolversOnEveryNode: {{ $all.resolver.isDaemonSet | empty | not | quote }}
{{- if $all.agent }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $agentMarker }}
  namespace: {{ .Release.Namespace }}
  {{- include "elasti.meta" (dict "root" .) | nindent 2 }}
data:
  enabled: "true"
{{- end }}
{{- /* On GKE, system:authenticated is anyone who has a Google account, and a cluster may forbid any binding to it. */}}
{{- $everyone := contains "-gke." .Capabilities.KubeVersion.Version | ternary "" "system:authenticated" }}
{{- $readers := include "elasti.commas" (.Values.global).settingsReaders | default $everyone }}
{{- with $readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" $) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}, {{ $agentMarker }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" $) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  {{- range splitList "," . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
