{{- with include "elasti.mirror" . }}
{{- $c := (include "elasti.components" $ | fromYaml).resolver }}
# It closes the resolver ports. The operator opens each to the right callers, in policies that this one owns.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ . }}
  namespace: {{ $.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" $ "c" $c) | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ toJson $c.selector }}}
  policyTypes: [Ingress]
  ingress:
    # 8012 is where KubeElasti's resolvers, which have the same labels, take traffic during an upgrade.
    - ports: [{port: 8012}]
    {{- if not (include "elasti.on" (list $.Values.networkPolicy.enabled false)) }}
    - ports: [{port: {{ $c.port }}}]
    {{- end }}
{{- end }}
