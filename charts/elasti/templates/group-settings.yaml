{{- /* By this, `elasti init --group` gives the same answer as the operator, whoever runs it. It holds no secret. */}}
{{- $all := include "elasti.components" . | fromYaml }}
{{- $name := "elasti-groups" }}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  {{- include "elasti.meta" (dict "root" .) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  {{- include "elasti.meta" (dict "root" .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
