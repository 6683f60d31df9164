{{/*
Any value may be null, and `helm upgrade --reuse-values` leaves out those that KubeElasti lacks, so every lookup here
and in the templates is written to survive a missing map.
*/}}

{{- define "elasti.name" -}}
{{ (.Values.global).nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "elasti.fullname" -}}
{{- $name := include "elasti.name" . }}
{{- $derived := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- (.Values.global).fullnameOverride | default $derived | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Takes (list root suffix). A Service's name has 63 characters at most, and the suffix is what tells them apart. */}}
{{- define "elasti.short" -}}
{{ include "elasti.fullname" (first .) | trunc (sub 62 (len (last .)) | int) | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{/* A switch that may be written as text. Takes (list value default), and gives "true" or nothing. */}}
{{- define "elasti.on" -}}
{{- $value := first . | toString | trim | lower }}
{{- if has $value (list "<nil>" "") | ternary (last .) (eq $value "true") }}true{{ end }}
{{- end }}

{{/* A whole number that may be written as text. Takes (list value default). */}}
{{- define "elasti.number" -}}
{{ has (first . | toString | trim) (list "<nil>" "") | ternary (last .) (first . | toString | trim | float64) | int64 }}
{{- end }}

{{/* Gives a value as JSON, without the nulls in its maps and lists. Kubernetes would read some of those as 0. */}}
{{- define "elasti.json" -}}
{{- if kindIs "map" . }}
{{- $fields := list }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}{{ $fields = append $fields (printf "%s:%s" (toJson $key) (include "elasti.json" $value)) }}{{ end }}
{{- end }}
{{- printf "{%s}" (join "," $fields) }}
{{- else if kindIs "slice" . }}
{{- $items := list }}
{{- range $item := . }}
{{- if not (kindIs "invalid" $item) }}{{ $items = append $items (include "elasti.json" $item) }}{{ end }}
{{- end }}
{{- printf "[%s]" (join "," $items) }}
{{- else }}
{{- toJson . }}
{{- end }}
{{- end }}

{{/* A value as text, or nothing if it is null. Unlike `default`, it keeps a 0. */}}
{{- define "elasti.text" -}}
{{ if not (kindIs "invalid" .) }}{{ toString . }}{{ end }}
{{- end }}

{{/* A list that may be written as text, joined by commas. */}}
{{- define "elasti.commas" -}}
{{ . | default list | join "," | nospace | splitList "," | compact | uniq | join "," }}
{{- end }}

{{/* The namespaces to serve, joined by commas, or nothing for all. */}}
{{- define "elasti.namespaces" -}}
{{- with include "elasti.commas" (.Values.global).allowedNamespaces }}
{{- include "elasti.commas" (list . $.Release.Namespace) }}
{{- end }}
{{- end }}

{{/* The name of the NetworkPolicy that the mirrored ones stand beside, or nothing if none are mirrored. */}}
{{- define "elasti.mirror" -}}
{{- if include "elasti.on" (list (.Values.networkPolicy).mirror true) }}{{ include "elasti.fullname" . }}-mirror{{ end }}
{{- end }}

{{/* The name of the admission policy that guards spec.template, or nothing if templates are off. */}}
{{- define "elasti.templatePolicy" -}}
{{- if include "elasti.on" (list (.Values.templates).enabled false) }}{{ include "elasti.fullname" . }}-{{ .Release.Namespace }}-templates{{ end }}
{{- end }}

{{/* All that the shared templates need to know of the components. The agent is there only if it is enabled. */}}
{{- define "elasti.components" -}}
{{- $controller := .Values.elastiController | default dict }}
{{- $resolver := .Values.elastiResolver | default dict }}
{{- $everyNode := include "elasti.on" (list ($resolver.daemonSet).enabled false) | empty | not }}
{{- if $everyNode }}
{{- $resolver = merge (deepCopy $resolver) (dict "nodeSelector" (dict "kubernetes.io/os" "linux") "tolerations" (list (dict "operator" "Exists"))) }}
{{- end }}
{{- $selector := dict "app.kubernetes.io/name" (include "elasti.name" .) "app.kubernetes.io/instance" .Release.Name }}
operator:
  name: {{ include "elasti.fullname" . }}-operator-controller-manager
  service: {{ include "elasti.short" (list . "operator-controller-service") }}
  selector: {{ merge (dict "control-plane" "controller-manager") $selector | toJson }}
  port: {{ include "elasti.number" (list ($controller.service).port 8013) }}
  portName: custom-port
  values: {{ toJson $controller }}
  container: {{ $controller.manager | default dict | toJson }}
  path: elastiController.manager
  sentryKey: operatorSentryDsn
resolver:
  name: {{ include "elasti.fullname" . }}-resolver
  service: {{ include "elasti.short" (list . "resolver-service") }}
  selector: {{ merge (dict "app" "elasti-resolver") $selector | toJson }}
  port: {{ include "elasti.number" (list ($resolver.service).port 8013) }}
  portName: http-resolver
  values: {{ toJson $resolver }}
  container: {{ $resolver.proxy | default dict | toJson }}
  path: elastiResolver.proxy
  sentryKey: resolverSentryDsn
  isDaemonSet: {{ $everyNode }}
  firstPort: {{ include "elasti.number" (list ($resolver.portRange).first 10000) }}
  lastPort: {{ include "elasti.number" (list ($resolver.portRange).last 32767) }}
{{- if include "elasti.on" (list (.Values.agent).enabled false) }}
{{- /* What it cannot work without is here, since `--reuse-values` would not bring it from values.yaml. */}}
{{- $agent := mergeOverwrite (dict
  "podSecurityContext" (dict "runAsNonRoot" false "runAsUser" 0)
  "containerSecurityContext" (dict "runAsNonRoot" false "runAsUser" 0 "capabilities" (dict "drop" (list "ALL") "add" (list "SYS_ADMIN")))
  "nodeSelector" (dict "kubernetes.io/os" "linux")
  "tolerations" (list (dict "operator" "Exists"))
  "resources" (dict "limits" (dict "memory" "128Mi") "requests" (dict "cpu" "10m" "memory" "24Mi"))
) (include "elasti.json" .Values.agent | fromJson) }}
agent:
  name: {{ include "elasti.fullname" . }}-agent
  service: {{ include "elasti.short" (list . "agent-service") }}
  selector: {{ merge (dict "app" "elasti-agent") $selector | toJson }}
  port: {{ include "elasti.number" (list ($agent.service).port 8013) }}
  portName: http-agent
  values: {{ toJson $agent }}
  container: {{ toJson $agent }}
  path: agent
  sentryKey: agentSentryDsn
  isDaemonSet: true
{{- end }}
{{- end }}

{{/* Takes a list of maps, and gives their union with every value as text. Later ones win, and a null removes. */}}
{{- define "elasti.strings" -}}
{{- $all := dict }}
{{- range . }}
{{- range $key, $value := . }}
{{- if kindIs "invalid" $value }}{{ $_ := unset $all $key }}{{ else }}{{ $_ := set $all $key (toString $value) }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* Labels and annotations. Takes root, and optionally c (a component), and lists of further labels and annotations. */}}
{{- define "elasti.meta" -}}
{{- $root := .root }}
{{- $global := $root.Values.global | default dict }}
{{- $own := dict "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_") "app.kubernetes.io/name" (include "elasti.name" $root) "app.kubernetes.io/instance" $root.Release.Name "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service -}}
labels: {{ concat (list $own $global.labels ((.c).values).commonLabels) (.labels | default list) (list (.c).selector) | include "elasti.strings" }}
annotations: {{ concat (list $global.annotations ((.c).values).commonAnnotations) (.annotations | default list) | include "elasti.strings" }}
{{- end }}

{{- /* The sleep recipes that are enabled, as a JSON list. */}}
{{- define "elasti.recipes" }}
{{- $recipes := list }}
{{- range $name, $recipe := .Values.sleepRecipes }}
{{- if and $recipe (include "elasti.on" (list $recipe.enabled true)) }}
{{- range list "apiVersion" "kind" "resource" "podLabels" "sleep" }}
{{- if not (get $recipe .) }}{{ fail (printf "sleepRecipes.%s needs %s; values.yaml has an example" $name .) }}{{ end }}
{{- end }}
{{- $recipes = append $recipes (pick $recipe "apiVersion" "kind" "resource" "podLabels" "sleep" "wake") }}
{{- end }}
{{- end }}
{{- toJson $recipes }}
{{- end }}

{{/* Who may reach an admin port under networkPolicy.enabled, as a JSON list. Takes (list root component). */}}
{{- define "elasti.adminPeers" -}}
{{- $own := dict "podSelector" (dict "matchLabels" (omit (last .).selector "app" "control-plane")) }}
{{- prepend ((first .).Values.networkPolicy.adminPeers | default list) $own | include "elasti.json" }}
{{- end }}

{{- /* The kinds of workload that the operator may stop and start, besides the built-in ones, as JSON. */}}
{{- define "elasti.kinds" }}
{{- dict
  "cronJobs" (include "elasti.on" (list (.Values.cronJobs).enabled true) | empty | not)
  "sleepRecipes" (include "elasti.recipes" . | fromJsonArray)
  "extraScaleTargets" ((.Values.elastiController).extraScaleTargets | default list | compact)
  | toJson }}
{{- end }}
