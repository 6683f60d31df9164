{{- with $c := (include "elasti.components" . | fromYaml).agent }}
{{- $global := $.Values.global | default dict }}
{{- $values := $c.values }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $c.name }}
  namespace: {{ $.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" $ "c" $c) | nindent 2 }}
spec:
  selector: {matchLabels: {{ toJson $c.selector }}}
  # No caller depends on an agent. While one is away, its node's workloads only stay awake.
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 25%}}
  template:
    metadata:
      {{- $scrape := dict "prometheus.io/scrape" true "prometheus.io/port" $c.port "prometheus.io/path" "/metrics" }}
      {{- include "elasti.meta" (dict "root" $ "c" $c "labels" (list $global.podLabels $values.podLabels) "annotations" (list $scrape $global.podAnnotations $values.podAnnotations)) | nindent 6 }}
    spec:
      serviceAccountName: {{ $c.name }}
      {{- include "elasti.pod" (dict "root" $ "c" $c) | nindent 6 }}
      terminationGracePeriodSeconds: 5
      containers:
        - name: agent
          {{- include "elasti.container" (dict "root" $ "c" $c) | nindent 10 }}
          args: [agent]
          readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 5, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 20, timeoutSeconds: 5}
          ports:
            - {name: admin, containerPort: {{ $c.port }}}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- include "elasti.env" (dict "root" $ "c" $c "env" (dict "ELASTI_AGENT_PORT" $c.port)) | trim | nindent 12 }}
          volumeMounts:
            # Namespaces that the runtime mounts later must appear here too, and go when it removes them.
            - {name: netns, mountPath: /var/run/netns, readOnly: true, mountPropagation: HostToContainer}
            - name: cgroup
              mountPath: /host/cgroup
              readOnly: true
              {{- if semverCompare ">=1.31-0" $.Capabilities.KubeVersion.Version }}
              # Under cgroup v1, each controller is a mount of its own.
              recursiveReadOnly: IfPossible
              {{- end }}
      volumes:
        - name: netns
          hostPath: {path: {{ $values.netnsPath | default "/var/run/netns" | trim | quote }}, type: DirectoryOrCreate}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup}
{{- end }}
