{{- $values := .Values.flowSchema | default dict }}
{{- if include "elasti.on" (list $values.enabled false) }}
{{- $all := include "elasti.components" . | fromYaml }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "namespaces" (list .Release.Namespace) }}
{{- $everything := dict "apiGroups" (list "*") "resources" (list "*") "namespaces" (list "*") "clusterScope" true }}
{{- $schemas := list
  (dict "name" "leases" "precedence" 1000 "level" "leader-election" "accounts" (list $all.operator.name) "rule" $leases)
  (dict "name" "wakes" "precedence" 1001 "level" ($values.priorityLevel | default "workload-high") "accounts" (list $all.operator.name $all.resolver.name) "rule" $everything)
}}
{{- range $schemas }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "elasti.fullname" $ }}-{{ $.Release.Namespace }}-{{ .name }}
  {{- include "elasti.meta" (dict "root" $) | nindent 2 }}
spec:
  # Service accounts in general are matched at 9000.
  matchingPrecedence: {{ .precedence }}
  priorityLevelConfiguration: {name: {{ quote .level }}}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        {{- range .accounts }}
        - {kind: ServiceAccount, serviceAccount: {name: {{ . }}, namespace: {{ $.Release.Namespace }}}}
        {{- end }}
      resourceRules: [{{ set .rule "verbs" (list "*") | toJson }}]
{{- end }}
{{- end }}
