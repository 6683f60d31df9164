{{- include "elasti.checkKeys" . }}
{{- $all := include "elasti.components" . | fromYaml }}
{{- $c := $all.operator }}
{{- $env := $c.container.env | default dict }}
{{- $args := $c.container.args | default (list "--leader-elect" "--metrics-bind-address=0") }}
{{- $secret := $env.prometheusTriggerAuthorizationSecret | default dict }}
{{- /* The hook that runs before an upgrade reads this. */}}
{{- $annotations := dict "checksum/kinds" (include "elasti.kinds" . | sha256sum | trunc 10) }}
{{- if and (gt (include "elasti.number" (list $c.values.replicas 2) | int) 1) (not (regexMatch "-leader-elect(=true)?( |$)" (join " " $args))) }}
{{- fail "several operators need an election: add --leader-elect to elastiController.manager.args, or set elastiController.replicas to 1" }}
{{- end }}
{{- if and $env.prometheusTriggerAuthorizationHeader (not $secret.name) }}
{{- $secret = dict "name" (printf "%s-prometheus" $c.name) }}
{{- $_ := set $annotations "checksum/prometheus" (sha256sum $env.prometheusTriggerAuthorizationHeader | trunc 6) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret.name }}
  namespace: {{ .Release.Namespace }}
  {{- include "elasti.meta" (dict "root" . "c" $c) | nindent 2 }}
data:
  authorization: {{ b64enc $env.prometheusTriggerAuthorizationHeader }}
---
{{- end }}
{{ include "elasti.workload" (dict "root" . "c" $c "annotations" $annotations) }}
      terminationGracePeriodSeconds: 10
      containers:
        - name: manager
          {{- include "elasti.container" (dict "root" . "c" $c) | nindent 10 }}
          args: {{ prepend $args "operator" | include "elasti.json" }}
          {{- $health := regexFind "-health-probe-bind-address[= ][^ ]+" (join " " $args) | regexFind "[0-9]+$" | default 8081 }}
          readinessProbe: {httpGet: {path: /readyz, port: {{ $health }}}, initialDelaySeconds: 0, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: {{ $health }}}, periodSeconds: 20, timeoutSeconds: 5}
          ports:
            - {name: admin, containerPort: {{ $c.port }}}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
            - {name: MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}}
            {{- $own := dict
              "ELASTI_OPERATOR_NAMESPACE" .Release.Namespace
              "ELASTI_OPERATOR_PORT" $c.port
              "ELASTI_RESOLVER_SERVICE_NAME" $all.resolver.service
              "ELASTI_RESOLVER_PORT" $all.resolver.port
              "RESOLVER_DAEMON_SET" $all.resolver.isDaemonSet
              "ELASTI_AGENT_SERVICE_NAME" ($all.agent).service
              "ELASTI_AGENT_PORT" ($all.agent).port
              "RESOLVER_PORT_RANGE" (printf "%v-%v" $all.resolver.firstPort $all.resolver.lastPort)
              "SHARE_PORTS" (include "elasti.number" (list (.Values.shares).ports 100))
              "SHARE_OBJECTS" (include "elasti.number" (list (.Values.shares).objects 50))
              "SHARE_API_WRITES" (include "elasti.number" (list (.Values.shares).apiWrites 2))
              "MIRROR_POLICY" (include "elasti.mirror" .)
              "TEMPLATE_POLICY" (include "elasti.templatePolicy" .)
              "SLEEP_RECIPES" (include "elasti.recipes" .)
              "CRON_JOBS" (include "elasti.on" (list (.Values.cronJobs).enabled true) | default "false")
              "GROUP_DEFAULTS" (include "elasti.groupDefaults" .)
              "KEEP_RECORD" (include "elasti.on" (list (.Values.record).enabled true) | default "false")
              "POLLING_INTERVAL" $env.pollingInterval
              "SETTLE_TIME" $env.settleTime
              "REQ_TIMEOUT" (include "elasti.number" (list ($all.resolver.container.env).reqTimeout 600))
              "QUIET_CONNECTION_TIME" (include "elasti.text" $env.quietConnectionTime)
              "SHORTEST_SLEEP" (include "elasti.text" $env.shortestSleep)
              "PORT_REST_TIME" (include "elasti.text" $env.portRestTime)
              "RESYNC_INTERVAL" $env.resyncInterval
              "SLICE_TARGET_REF" (include "elasti.on" (list $env.sliceTargetRef true) | default "false")
              "VERIFY_KUBELET" (include "elasti.on" (list ($c.values.trafficTrigger).verifyKubelet true) | default "false")
              "PROMETHEUS_TRIGGER_SERVER_ADDRESS" $env.prometheusTriggerServerAddress
              "PROMETHEUS_TRIGGER_ALLOWED_SERVER_ADDRESSES" (include "elasti.commas" $env.prometheusTriggerAllowedServerAddresses)
            }}
            {{- include "elasti.env" (dict "root" . "c" $c "env" $own) | trim | nindent 12 }}
            {{- with $secret.name }}
            - name: PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: {{ $secret.key | default "authorization" | quote }}}}
            {{- end }}
      {{- with ($env.prometheusTriggerCaSecret).name }}
            - {name: PROMETHEUS_TRIGGER_CA_FILE, value: /etc/elasti/ca.crt}
          volumeMounts:
            - {name: prometheus-ca, mountPath: /etc/elasti, readOnly: true}
      volumes:
        - name: prometheus-ca
          secret:
            secretName: {{ quote . }}
            items: [{key: {{ $env.prometheusTriggerCaSecret.key | default "ca.crt" | quote }}, path: ca.crt}]
      {{- end }}
---
{{- $metrics := $c.values.metricsService | default dict }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "elasti.short" (list . "operator-controller-manager-metrics-service") }}
  namespace: {{ .Release.Namespace }}
  {{- include "elasti.meta" (dict "root" . "c" $c "labels" (list (.Values.global).serviceLabels $metrics.labels) "annotations" (list (.Values.global).serviceAnnotations $metrics.annotations)) | nindent 2 }}
spec:
  type: {{ $metrics.type | default "ClusterIP" }}
  selector: {{ toJson $c.selector }}
  ports:
    - {name: http, port: {{ include "elasti.number" (list $metrics.port 8080) }}, targetPort: {{ $c.port }}}
