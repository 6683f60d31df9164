{{- if include "elasti.on" (list (.Values.crds).install true) }}
{{- $crds := list (list "elastiservices" "crd") (list "elastigroups" "group-crd") }}
{{- range $each := $crds }}
{{- with $ }}
{{- $crd := printf "%s.elasti.truefoundry.com" (first $each) }}
{{- $stored := (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd).metadata }}
{{- $annotations := ($stored).annotations | default dict }}
{{- $owner := list (get $annotations "meta.helm.sh/release-namespace") (get $annotations "meta.helm.sh/release-name") }}
---
{{- if or (not $stored) (deepEqual $owner (list .Release.Namespace .Release.Name)) }}
{{- /* A template, because an upgrade from KubeElasti's chart would delete a CRD that is no longer one. */}}
{{ .Files.Get (printf "files/%s.yaml" (last $each)) }}
{{- else }}
{{- /* Helm refuses an object that another release has left. So a hook takes it over, and the next upgrade finds it ours. */}}
{{- $name := printf "%s-%s-%s" (include "elasti.fullname" .) .Release.Namespace (last $each) }}
{{- $events := list "pre-install" "pre-upgrade" }}
{{- $hook := dict "helm.sh/hook" (join "," $events) "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $meta := include "elasti.meta" (dict "root" . "annotations" (list $hook)) | nindent 2 }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  {{- $meta }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- $meta }}
rules:
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [{{ $crd }}], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  {{- $meta }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
{{- $c := (include "elasti.components" . | fromYaml).operator }}
{{- $args := list "adopt-crd" (printf "--release=%s" .Release.Name) (printf "--crd=%s" $crd) }}
{{ include "elasti.job" (dict "root" . "c" $c "name" (printf "adopt-%s" (last $each)) "account" $name "events" $events "args" $args) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
