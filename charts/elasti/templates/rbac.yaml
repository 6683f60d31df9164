{{- /* The names are KubeElasti's, so that an upgrade replaces its grants. */}}
{{- $full := include "elasti.fullname" . }}
{{- $all := include "elasti.components" . | fromYaml }}
{{- $scope := include "elasti.namespaces" . | splitList "," }}
{{- /* The hooks' account exists only while one runs. `elasti release` does the operator's work. */}}
{{- $operator := list $all.operator.name (printf "%s-handover" $full) }}

{{- define "elasti.rules.elastiservices" }}
- {apiGroups: [elasti.truefoundry.com], resources: [elastiservices], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [elasti.truefoundry.com], resources: [elastiservices/status, elastigroups/status], verbs: [patch]}
- {apiGroups: [elasti.truefoundry.com], resources: [elastigroups], verbs: [list, watch]}
{{- if include "elasti.namespaces" . }}
# To remove our finalizers before this Role goes with its namespace.
- {apiGroups: [""], resources: [namespaces], verbs: [watch]}
{{- else }}
# For the sleep-after label, and to let go of a namespace that is being deleted.
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- {apiGroups: [elasti.truefoundry.com], resources: [elastigroups], resourceNames: [default], verbs: [get, create, patch, delete]}
{{- end }}
{{- end }}

{{- define "elasti.rules.workloads" }}
{{- $known := list (dict "apiGroup" "apps" "resource" "deployments") (dict "apiGroup" "apps" "resource" "statefulsets") (dict "apiGroup" "argoproj.io" "resource" "rollouts") }}
{{- range concat $known ((.Values.elastiController).extraScaleTargets | default list | compact) }}
{{- $resource := required "each of elastiController.extraScaleTargets needs a resource, as in {apiGroup: example.com, resource: widgets}" .resource }}
- {apiGroups: [{{ .apiGroup | default "" | quote }}], resources: [{{ quote $resource }}], verbs: [list, watch]}
- {apiGroups: [{{ .apiGroup | default "" | quote }}], resources: [{{ printf "%s/scale" $resource | quote }}], verbs: [get, patch]}
{{- end }}
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch, patch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch, create, patch, delete]}
# OpenShift asks for this before it takes a slice that has pods' addresses. Elsewhere it means nothing.
- {apiGroups: [discovery.k8s.io], resources: [endpointslices/restricted], verbs: [create]}
{{- if include "elasti.on" (list (.Values.cronJobs).enabled true) }}
- {apiGroups: [batch], resources: [cronjobs], verbs: [list, watch, patch]}
{{- end }}
{{- range include "elasti.recipes" . | fromJsonArray }}
- {apiGroups: [{{ contains "/" .apiVersion | ternary (dir .apiVersion) "" | quote }}], resources: [{{ quote .resource }}], verbs: [list, watch, patch]}
{{- end }}
# To find a group's entrances, and the Jobs that keep it awake.
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
- {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, grpcroutes, tcproutes, tlsroutes], verbs: [list, watch]}
- {apiGroups: [traefik.io], resources: [ingressroutes, ingressroutetcps, traefikservices], verbs: [list, watch]}
- {apiGroups: [networking.istio.io], resources: [virtualservices], verbs: [list, watch]}
- {apiGroups: [route.openshift.io], resources: [routes], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
# Writing is for stand-ins and private Services.
- {apiGroups: [""], resources: [services], verbs: [list, watch, create, update, delete]}
- {apiGroups: [""], resources: [pods], verbs: [get, list]}
# To lower the requests of dozing pods, and to restore them.
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
# To let nobody through us whom a policy shuts out.
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- end }}

{{- define "elasti.rules.templates" }}
- {apiGroups: [elasti.truefoundry.com], resources: [elastiservices], verbs: [get]}
- {apiGroups: [apps], resources: [deployments], verbs: [get, create, update, patch, delete]}
- {apiGroups: [""], resources: [services], verbs: [get, patch]}
{{- end }}

{{- define "elasti.rules.templatePolicy" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames: [{{ include "elasti.templatePolicy" . }}]
  verbs: [get]
{{- end }}

{{- define "elasti.rules.resolver" }}
- {apiGroups: [elasti.truefoundry.com], resources: [elastiservices], verbs: [list, watch]}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
# To check that an address in an EndpointSlice really is a pod's.
- {apiGroups: [""], resources: [pods], verbs: [get]}
{{- end }}

{{- define "elasti.rules.agent" }}
- {apiGroups: [elasti.truefoundry.com], resources: [elastiservices], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- end }}

{{- define "elasti.rules.hostAccess" }}
# OpenShift admits a pod with host paths and CAP_SYS_ADMIN only under this constraint.
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
{{- end }}

{{- define "elasti.rules.record" }}
# The record has a page for each of 400 days.
{{- $pages := list }}
{{- range until 400 }}{{ $pages = append $pages (printf "elasti-record-%d" .) }}{{ end }}
- {apiGroups: [""], resources: [configmaps], resourceNames: {{ toJson $pages }}, verbs: [get, create, patch]}
{{- end }}

{{- define "elasti.rules.recordCopies" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [elasti-record], verbs: [create, patch]}
# To record their labels.
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
{{- end }}

{{- define "elasti.rules.ledger" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
{{- end }}

{{- define "elasti.rules.mirror" }}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, patch, delete]}
{{- end }}

{{- define "elasti.rules.deletionCost" }}
# To mark the resolver that has the fewest connections as the first to go.
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}

{{- define "elasti.rules.nodes" }}
- {apiGroups: [""], resources: [nodes, nodes/stats], verbs: [get]}
{{- end }}

{{- define "elasti.rules.leases" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, list, watch]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [acf50383.truefoundry.io, elasti-port-cursor, elasti-templates]
  verbs: [get, update, patch]
# The ledger has a page for each 256 ports.
{{- $pages := list }}
{{- range untilStep 4 256 1 }}{{ $pages = append $pages (printf "elasti-ports-%d" .) }}{{ end }}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: {{ toJson $pages }}, verbs: [patch]}
{{- end }}

{{- $grants := list
  (list "elastiservices" "operator-manager-role" "operator-manager-rolebinding" $operator $scope)
  (list "workloads" "operator-additional-access" "operator-operator-additional-access-binding" $operator $scope)
  (list "resolver" "resolver-additional-access" "resolver-additional-access-binding" (list $all.resolver.name) $scope)
  (list "leases" "operator-leader-election-role" "operator-leader-election-rolebinding" $operator (list .Release.Namespace))
  (list "deletionCost" "operator-deletion-cost" "operator-deletion-cost" (list $all.operator.name) (list .Release.Namespace))
  (list "ledger" "resolver-ledger" "resolver-ledger" (list $all.resolver.name) (list .Release.Namespace))
}}
{{- if include "elasti.templatePolicy" . }}
{{- $name := printf "%s-template-policy" .Release.Namespace }}
{{- $grants = append $grants (list "templates" "operator-templates" "operator-templates" $operator $scope) }}
{{- $grants = append $grants (list "templatePolicy" $name $name (list $all.operator.name) (list "")) }}
{{- end }}
{{- if include "elasti.on" (list (.Values.record).enabled true) }}
{{- $grants = append $grants (list "record" "operator-record" "operator-record" $operator (list .Release.Namespace)) }}
{{- $grants = append $grants (list "recordCopies" "operator-record-copies" "operator-record-copies" $operator $scope) }}
{{- end }}
{{- with $all.agent }}
{{- $grants = append $grants (list "agent" "agent" "agent" (list .name) $scope) }}
{{- $grants = append $grants (list "ledger" "agent-ledger" "agent-ledger" (list .name) (list $.Release.Namespace)) }}
{{- if $.Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- $grants = append $grants (list "hostAccess" "agent-host-access" "agent-host-access" (list .name) (list $.Release.Namespace)) }}
{{- end }}
{{- end }}
{{- if include "elasti.mirror" . }}
{{- $grants = append $grants (list "mirror" "operator-mirror" "operator-mirror" (list $all.operator.name) (list .Release.Namespace)) }}
{{- end }}
{{- if include "elasti.on" (list ((.Values.elastiController).trafficTrigger).enabled (first $scope | empty)) }}
{{- $name := printf "%s-node-stats" .Release.Namespace }}
{{- $grants = append $grants (list "nodes" $name $name (list $all.operator.name) (list "")) }}
{{- end }}
{{- range $grant := $grants }}
{{- range $namespace := index $grant 4 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $full }}-{{ index $grant 1 }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "elasti.meta" (dict "root" $) | nindent 2 }}
rules:
  {{- include (printf "elasti.rules.%s" (first $grant)) $ | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $full }}-{{ index $grant 2 }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "elasti.meta" (dict "root" $) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $full }}-{{ index $grant 1 }}}
subjects:
  {{- range index $grant 3 }}
  - {kind: ServiceAccount, name: {{ . }}, namespace: {{ $.Release.Namespace }}}
  {{- end }}
{{- end }}
{{- end }}
