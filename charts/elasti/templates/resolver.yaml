{{- $all := include "elasti.components" . | fromYaml }}
{{- $c := $all.resolver }}
{{- /* If the health port is needed for something else, the probes go to the admin port. */}}
{{- $health := include "elasti.number" (list $c.values.healthPort 8014) | int }}
{{- if or (eq $health (int $c.port)) (and (ge $health (int $c.firstPort)) (le $health (int $c.lastPort))) }}
{{- $health = 0 }}
{{- end }}
{{- $env := $c.container.env | default dict }}
{{- $timeout := include "elasti.number" (list $env.reqTimeout 600) }}
{{- include "elasti.workload" (dict "root" . "c" $c) }}
      # Time to be taken out of every slice, and then for the last caller's hold to end.
      terminationGracePeriodSeconds: {{ add $timeout 120 }}
      containers:
        - name: proxy
          {{- include "elasti.container" (dict "root" . "c" $c) | nindent 10 }}
          args: [resolver]
          readinessProbe: {httpGet: {path: /readyz, port: {{ $health | default "admin" }}}, initialDelaySeconds: 0, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: {{ $health | default "admin" }}}, periodSeconds: 20, timeoutSeconds: 5}
          ports:
            - {name: admin, containerPort: {{ $c.port }}}
          env:
            - {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
            - {name: MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}}
            {{- $own := dict
              "ELASTI_RESOLVER_PORT" $c.port
              "HEALTH_PORT" $health
              "SHARE_HELD_CALLERS" (include "elasti.number" (list (.Values.shares).heldCallers 128))
              "REQ_TIMEOUT" $timeout
              "QUEUE_SIZE" (include "elasti.number" (list $env.queueSize 50000))
              "MAX_QUEUE_CONCURRENCY" (include "elasti.number" (list $env.maxQueueConcurrency 100))
            }}
            {{- include "elasti.env" (dict "root" . "c" $c "env" $own) | trim | nindent 12 }}
{{- $scaling := $c.values.autoscaling | default dict }}
{{- if include "elasti.on" (list $scaling.enabled false) }}
{{- if $c.isDaemonSet }}
{{- fail "a DaemonSet cannot be autoscaled: turn off elastiResolver.autoscaling.enabled or elastiResolver.daemonSet.enabled" }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $c.name }}
  namespace: {{ .Release.Namespace }}
  {{- include "elasti.meta" (dict "root" . "c" $c) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $c.name }}}
  {{- $most := include "elasti.number" (list $scaling.maxReplicas 4) }}
  minReplicas: {{ min (include "elasti.number" (list $scaling.minReplicas 2)) $most }}
  maxReplicas: {{ $most }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ include "elasti.number" (list $scaling.targetCPUUtilizationPercentage 70) }}}
{{- end }}
