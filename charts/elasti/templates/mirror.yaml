{{- with $name := include "elasti.mirror" . }}
{{- $all := include "elasti.components" $ | fromYaml }}
{{- $c := $all.resolver }}
{{- /*
With `mirror: true`, the base itself closes the resolver ports. But an upgrade never begins to do that, since it would
shut out the callers of whatever sleeps. The operator closes them in an order that does not.
*/}}
{{- $stored := (lookup "networking.k8s.io/v1" "NetworkPolicy" $.Release.Namespace $name).spec }}
{{- $wasClosed := and $stored (not $stored.podSelector.matchExpressions) }}
{{- $isClosed := and (include "elasti.on" (list ($.Values.networkPolicy).mirror false)) (or $.Release.IsInstall $wasClosed) }}
# The base of the policies that the operator keeps on the resolvers. It has their labels and their own ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  {{- include "elasti.meta" (dict "root" $ "c" $c) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ toJson $c.selector }}
    {{- if not $isClosed }}
    # No pod has this label, so the base itself closes nothing.
    matchExpressions: [{key: elasti.truefoundry.com/selects-nothing, operator: Exists}]
    {{- end }}
  policyTypes: [Ingress]
  ingress:
    # 8012 is where KubeElasti's resolvers, which have the same labels, take traffic during an upgrade.
    # The rest are Istio's, for its tunnel and its metrics.
    - ports: [{port: 8012}, {port: 15008}, {port: 15020}, {port: 15090}]
    - ports: [{port: {{ $c.port }}}]
      {{- if include "elasti.on" (list ($.Values.networkPolicy).enabled false) }}
      from: {{ include "elasti.adminPeers" (list $ $c) }}
      {{- end }}
{{- end }}
