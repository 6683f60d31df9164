{{/* Fails the install for a value that would be ignored, or that would keep the operator from starting. */}}

{{/* Fails for a key that is nearly one of ours. Any other unknown key may be KubeElasti's, or a parent chart's. */}}
{{- define "elasti.checkKeys" -}}
{{- range $path, $keys := .Files.Get "files/value-keys.yaml" | fromYaml }}
{{- $values := $.Values.AsMap }}
{{- range splitList "." $path | compact }}
{{- $values = kindIs "map" (get $values .) | ternary (get $values .) dict }}
{{- end }}
{{- $isShared := and (hasPrefix "global." $path) (not $.Chart.IsRoot) }}
{{- range $given := keys $values | sortAlpha }}
{{- if not (or $isShared (has $given $keys) (kindIs "invalid" (index $values $given))) }}
{{- range $key := $keys }}
{{- if include "elasti.isNear" (list $given $key) }}
{{- fail (printf "there is no value %s%s, and it would be ignored; write %s%s" $path $given $path $key) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes two words. Gives "true" if they are the same but for their case, - and _, and at most one letter of each. */}}
{{- define "elasti.isNear" -}}
{{- $forms := list }}
{{- range . }}
{{- $word := lower . | replace "-" "" | replace "_" "" }}
{{- $shortened := list $word }}
{{- range $index := until (len $word) }}
{{- $shortened = append $shortened (print (substr 0 $index $word) (substr (add1 $index | int) (len $word) $word)) }}
{{- end }}
{{- $forms = append $forms $shortened }}
{{- end }}
{{- range first $forms }}{{ if has . (last $forms) }}true{{ break }}{{ end }}{{ end }}
{{- end }}

{{/* groups.defaults as JSON that an ElastiGroup's spec may be. */}}
{{- define "elasti.groupDefaults" -}}
{{- $version := (.Files.Get "files/group-crd.yaml" | fromYaml).spec.versions | first }}
{{- $defaults := (.Values.groups).defaults | default dict | include "elasti.json" | fromJson }}
{{- include "elasti.conform" (list "groups.defaults" $defaults $version.schema.openAPIV3Schema.properties.spec) }}
{{- end }}

{{/*
Takes (list path value schema), and gives the value as JSON that fits the schema. A choice may be written in any case, and
a switch or a number as text.
*/}}
{{- define "elasti.conform" -}}
{{- $path := first . }}
{{- $value := index . 1 }}
{{- $schema := last . }}
{{- $text := toString $value | trim | lower }}
{{- $kind := get (dict "object" "map" "array" "slice") ($schema.type | default "") }}
{{- if and $kind (not (kindIs $kind $value)) }}
{{- fail (printf "%s has to be a %s; `kubectl explain elastigroup.spec` describes it" $path (eq $kind "map" | ternary "map" "list")) }}
{{- else if $schema.properties }}
{{- $fields := list }}
{{- range $schema.required }}
{{- if not (hasKey $value .) }}{{ fail (printf "%s needs %s" $path .) }}{{ end }}
{{- end }}
{{- range $key, $field := $value }}
{{- if not (hasKey $schema.properties $key) }}
{{- fail (printf "there is no value %s.%s; write one of %s" $path $key (keys $schema.properties | sortAlpha | join ", ")) }}
{{- end }}
{{- $json := include "elasti.conform" (list (printf "%s.%s" $path $key) $field (get $schema.properties $key)) }}
{{- $fields = append $fields (printf "%s:%s" (toJson $key) $json) }}
{{- end }}
{{- printf "{%s}" (join "," $fields) }}
{{- else if $schema.items }}
{{- $items := list }}
{{- range $index, $item := $value }}
{{- $items = append $items (include "elasti.conform" (list (printf "%s[%d]" $path $index) $item $schema.items)) }}
{{- end }}
{{- printf "[%s]" (join "," $items) }}
{{- else if or $schema.enum (eq ($schema.type | default "") "boolean") }}
{{- $choices := $schema.enum | default (list true false) }}
{{- $chosen := "" }}
{{- range $choices }}
{{- if eq (toString . | lower | replace "-" "") ($text | replace "-" "") }}{{ $chosen = toJson . }}{{ end }}
{{- end }}
{{- required (printf "%s cannot be %v; write one of %s" $path $value (join ", " $choices)) $chosen }}
{{- else if eq ($schema.type | default "") "integer" }}
{{- required (printf "%s has to be a whole number" $path) (regexFind "^[0-9]+$" $text) }}
{{- else if eq ($schema.type | default "") "string" }}
{{- toString $value | toJson }}
{{- else }}
{{- toJson $value }}
{{- end }}
{{- end }}
