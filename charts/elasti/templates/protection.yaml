{{- $usual := and (include "elasti.namespaces" . | empty) (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) }}
{{- if include "elasti.on" (list (.Values.global).protectSlices $usual) }}
{{- $name := printf "%s-%s-slices" (include "elasti.fullname" .) .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  {{- include "elasti.meta" (dict "root" .) | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    objectSelector: {matchLabels: {endpointslice.kubernetes.io/managed-by: elasti.truefoundry.com}}
    {{- with include "elasti.namespaces" . }}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ splitList "," . | toJson }}}]
    {{- end }}
    resourceRules:
      - {apiGroups: [discovery.k8s.io], apiVersions: ["*"], resources: [endpointslices], operations: [UPDATE, DELETE]}
  # It guards against accidents. Under any user name, `elasti release` passes by its field manager and by forcing its
  # deletions, and the garbage collector by its preconditions.
  matchConditions:
    - name: not-elasti-or-kubernetes
      expression: >-
        !['system:serviceaccount:{{ .Release.Namespace }}:', 'system:serviceaccount:kube-system:', 'system:kube-controller-manager']
        .exists(prefix, request.userInfo.username.startsWith(prefix))
  validations:
    - expression: >-
        request.operation == 'DELETE'
        ? request.options.?gracePeriodSeconds.orValue(1) == 0 || has(request.options.preconditions) ||
        has(namespaceObject.metadata.deletionTimestamp)
        : request.options.?fieldManager.orValue('') == 'elasti-operator' ||
        (object.?endpoints == oldObject.?endpoints && object.?ports == oldObject.?ports &&
        object.metadata.?labels == oldObject.metadata.?labels)
      message: >-
        the callers of a sleeping Service depend on this slice; wake the workload, or delete its ElastiService.
        If Elasti is not running, `kubectl delete --force` removes the slice
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  {{- include "elasti.meta" (dict "root" .) | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- if include "elasti.on" (list (.Values.global).protectNamespace $usual) }}
{{- $name := printf "%s-%s-namespace" (include "elasti.fullname" .) .Release.Namespace }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  {{- include "elasti.meta" (dict "root" .) | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], resourceNames: [{{ quote .Release.Namespace }}], operations: [DELETE]}
  validations:
    - expression: has(oldObject.metadata.deletionTimestamp)
      message: >-
        Elasti runs in this namespace, and what it has put to sleep could not be woken without it;
        first run `helm uninstall {{ .Release.Name }} -n {{ .Release.Namespace }}`, which wakes everything
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  {{- include "elasti.meta" (dict "root" .) | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
