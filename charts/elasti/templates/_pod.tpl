{{/* The parts of a pod that the Deployments, the DaemonSet and the hooks share. Each takes root and c (a component). */}}

{{- define "elasti.image" -}}
{{- $shared := (.root.Values.global).image | default dict }}
{{- $own := .c.container.image | default dict }}
{{- $repository := $own.repository | default $shared.repository | default "elasti" }}
{{- $tag := $own.tag | default $shared.tag | default .root.Chart.AppVersion | toString }}
{{- $image := printf "%s:%s" (list ($own.registry | default $shared.registry) $repository | compact | join "/") $tag }}
{{- if regexMatch `(^|/)(tfy-images|kubeelasti)/|^tfy\.jfrog\.io/|:v?0\.1\.[0-9]+(-rc.*)?$` $image }}
{{- fail (printf "%s is KubeElasti's image, which this chart cannot run. Remove %s.image from your values (with --reset-then-reuse-values in place of --reuse-values), and set global.image.registry, repository and tag to your build of Elasti" $image .c.path) }}
{{- end }}
{{- $image }}
{{- end }}

{{/* Takes (list global own). */}}
{{- define "elasti.securityContext" -}}
{{- $context := mergeOverwrite (first . | default dict | deepCopy) (last . | default dict) }}
{{- range $key, $value := last . }}{{ if kindIs "invalid" $value }}{{ $_ := unset $context $key }}{{ end }}{{ end }}
{{- include "elasti.on" (list $context.enabled true) | empty | ternary dict (omit $context "enabled") | include "elasti.json" }}
{{- end }}

{{/* Also takes `affinity`, which the component's own values override. */}}
{{- define "elasti.pod" -}}
securityContext: {{ include "elasti.securityContext" (list (.root.Values.global).podSecurityContext .c.container.podSecurityContext) }}
{{- with (.root.Values.global).imagePullSecrets }}
imagePullSecrets:
{{- range compact . }}
  - {{ kindIs "string" . | ternary (dict "name" .) . | toJson }}
{{- end }}
{{- end }}
{{- $placement := pick .c.values "nodeSelector" "tolerations" "priorityClassName" }}
{{- $affinity := .affinity | default dict }}
{{- if .c.isDaemonSet }}
{{- /* Fargate runs no DaemonSet, so a pod for one of its nodes would stay Pending. */}}
{{- $term := dict "matchExpressions" (list (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate"))) }}
{{- $affinity = dict "nodeAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" (list $term))) }}
{{- end }}
{{- $_ := set $placement "affinity" (merge (.c.values.affinity | default dict | deepCopy) $affinity) }}
{{- range $key, $value := $placement }}
{{- with $value }}
{{ $key }}: {{ include "elasti.json" . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "elasti.container" -}}
image: {{ include "elasti.image" . | quote }}
imagePullPolicy: {{ .c.container.imagePullPolicy | default "IfNotPresent" }}
securityContext: {{ include "elasti.securityContext" (list (.root.Values.global).containerSecurityContext .c.container.containerSecurityContext) }}
resources: {{ .c.container.resources | default dict | include "elasti.json" }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* The environment of every component, with `env`, a map of more. What is null or empty is left to its default. */}}
{{- define "elasti.env" -}}
{{- $global := .root.Values.global | default dict }}
{{- $shared := dict "WATCH_NAMESPACES" (include "elasti.namespaces" .root) "LOG_LEVEL" $global.logLevel "PRIVATE_SERVICES" (include "elasti.on" (list $global.privateServices false)) "SENTRY_ENVIRONMENT" (.c.container.sentry).environment }}
{{- range $name, $value := merge $shared .env }}
{{- with $value }}
- {name: {{ $name }}, value: {{ toString . | trim | quote }}}
{{- end }}
{{- end }}
{{- if include "elasti.on" (list (.c.container.sentry).enabled false) }}
- name: SENTRY_DSN
  valueFrom: {secretKeyRef: {name: {{ $global.secretName | default "elasti-secret" | quote }}, key: {{ .c.sentryKey }}}}
{{- end }}
{{- end }}

{{/* The operator's or the resolver's workload, as far as its pod's containers. Also takes `annotations`, a map for the pod. */}}
{{- define "elasti.workload" -}}
{{- $global := .root.Values.global | default dict }}
{{- $values := .c.values -}}
apiVersion: apps/v1
kind: {{ if .c.isDaemonSet }}DaemonSet{{ else }}Deployment{{ end }}
metadata:
  name: {{ .c.name }}
  namespace: {{ .root.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" .root "c" .c "labels" (list $global.deploymentLabels $values.deploymentLabels) "annotations" (list $global.deploymentAnnotations $values.deploymentAnnotations)) | nindent 2 }}
spec:
  {{- if not (or .c.isDaemonSet (include "elasti.on" (list ($values.autoscaling).enabled false))) }}
  replicas: {{ include "elasti.number" (list $values.replicas 2) }}
  {{- end }}
  selector: {matchLabels: {{ toJson .c.selector }}}
  {{- if .c.isDaemonSet }}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  template:
    metadata:
      {{- $scrape := dict "prometheus.io/scrape" true "prometheus.io/port" .c.port "prometheus.io/path" "/metrics" }}
      {{- include "elasti.meta" (dict "root" .root "c" .c "labels" (list $global.podLabels $values.podLabels) "annotations" (list $scrape .annotations $global.podAnnotations $values.podAnnotations)) | nindent 6 }}
    spec:
      serviceAccountName: {{ .c.name }}
      {{- if .c.isDaemonSet }}
      {{- include "elasti.pod" . | nindent 6 }}
      {{- else }}
      {{- /* Zones are no second spread constraint, since the scheduler would then apply neither to a node that has no zone. */}}
      {{- $replicas := dict "labelSelector" (dict "matchLabels" .c.selector) "matchLabelKeys" (list "pod-template-hash") }}
      {{- $zones := dict "weight" 100 "podAffinityTerm" (merge (dict "topologyKey" "topology.kubernetes.io/zone") $replicas) }}
      {{- $affinity := dict "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $zones)) }}
      {{- include "elasti.pod" (dict "root" .root "c" .c "affinity" $affinity) | nindent 6 }}
      topologySpreadConstraints:
        - {{ merge (dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway") $replicas | toJson }}
      {{- end }}
{{- end }}

{{/* A hook's Job. Also takes its name, its account, the events that run it, and the program's args. */}}
{{- define "elasti.job" -}}
{{- $hook := dict "helm.sh/hook" (join "," .events) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "elasti.short" (list .root .name) }}
  namespace: {{ .root.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" .root "annotations" (list $hook)) | nindent 2 }}
spec:
  backoffLimit: 1
  template:
    metadata:
      # A sidecar would keep the Job from ending.
      {{- include "elasti.meta" (dict "root" .root "labels" (list (dict "sidecar.istio.io/inject" false)) "annotations" (list (dict "linkerd.io/inject" "disabled"))) | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ .account }}
      {{- include "elasti.pod" . | nindent 6 }}
      containers:
        - name: {{ .name }}
          {{- include "elasti.container" . | nindent 10 }}
          args: {{ append .args (printf "--namespace=%s" .root.Release.Namespace) | toJson }}
{{- end }}
