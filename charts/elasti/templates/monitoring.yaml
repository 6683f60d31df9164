{{- $monitoring := include "elasti.on" (list (.Values.global).enableMonitoring false) | eq "true" }}
{{- if include "elasti.on" (list (.Values.dashboard).enabled $monitoring) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "elasti.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  {{- include "elasti.meta" (dict "root" . "labels" (list (.Values.dashboard).labels)) | nindent 2 }}
data:
  elasti.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- /* Some collectors install the ServiceMonitor kind alone. */}}
{{- $apis := .Capabilities.APIVersions }}
{{- $onlyMonitors := and ($apis.Has "monitoring.coreos.com/v1/ServiceMonitor") (not ($apis.Has "monitoring.coreos.com/v1/PrometheusRule")) }}
{{- if include "elasti.on" (list (.Values.alerts).enabled (and $monitoring (not $onlyMonitors))) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "elasti.fullname" . }}-alerts
  namespace: {{ .Release.Namespace }}
  {{- include "elasti.meta" (dict "root" . "labels" (list (.Values.alerts).labels)) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
