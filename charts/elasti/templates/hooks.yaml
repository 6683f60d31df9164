{{- $c := (include "elasti.components" . | fromYaml).operator }}
{{- $name := printf "%s-handover" (include "elasti.fullname" .) }}
{{- $hooks := dict }}
{{- /* Where Helm cannot look, as under Argo CD, the hook runs and finds out for itself. */}}
{{- $running := (lookup "apps/v1" "Deployment" .Release.Namespace $c.name).spec }}
{{- $ours := and $running (has "operator" ((first $running.template.spec.containers).args | default list)) }}
{{- if and (include "elasti.on" (list (.Values.hooks).takeover true)) (not $ours) }}
{{- $_ := set $hooks "takeover" (dict "events" (list "pre-upgrade") "args" (list "takeover")) }}
{{- end }}
{{- if include "elasti.on" (list (.Values.hooks).release true) }}
{{- $_ := set $hooks "release" (dict "events" (list "pre-delete") "args" (list "release")) }}
{{- end }}
{{- if include "elasti.on" (list (.Values.hooks).releaseDropped true) }}
{{- $kinds := include "elasti.kinds" . }}
{{- $args := list "release" (printf "--except-kinds=%s" $kinds) }}
{{- with include "elasti.namespaces" . }}{{ $args = append $args (printf "--except=%s" .) }}{{ end }}
{{- /* An upgrade is spared the hook if Helm can see that it drops nothing. What a rollback will drop cannot be seen yet. */}}
{{- $kindsStay := eq (sha256sum $kinds | trunc 10) (get (((($running).template).metadata).annotations | default dict) "checksum/kinds") }}
{{- $events := and $kindsStay (include "elasti.namespaces" . | empty) | ternary (list "pre-rollback") (list "pre-upgrade" "pre-rollback") }}
{{- $_ := set $hooks "release-dropped" (dict "events" $events "args" $args) }}
{{- end }}
{{- $events := list }}
{{- range $hooks }}{{ $events = concat $events .events }}{{ end }}
{{- $cleanup := dict "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}

{{- if $hooks }}
{{- $first := dict "helm.sh/hook" ($events | uniq | sortAlpha | join ",") "helm.sh/hook-weight" "-1" }}
{{- $meta := include "elasti.meta" (dict "root" . "annotations" (list $cleanup $first)) }}
{{- $metadata := printf "name: %s\nnamespace: %s\n%s" $name .Release.Namespace $meta | nindent 2 }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- $metadata }}
rules:
  - {apiGroups: [apps], resources: [deployments, deployments/scale], resourceNames: [{{ $c.name }}], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [acf50383.truefoundry.io], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
{{- end }}

{{- range $job, $hook := $hooks }}
---
{{- $args := concat $hook.args (list (printf "--deployment=%s" $c.name)) }}
{{ include "elasti.job" (dict "root" $ "c" $c "name" $job "account" $name "events" $hook.events "args" $args) }}
{{- end }}
