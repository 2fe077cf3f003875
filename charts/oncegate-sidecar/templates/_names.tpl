{{/*
Unless its comment says otherwise, each template takes the gate's context: `.Subcharts.oncegate` in a
chart that depends on this one, or the root of the oncegate chart, whose values have the same shape.
*/}}

{{/* Short enough that the longest suffix, "-dashboard", still fits in 63 characters. */}}
{{- define "oncegate.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-oncegate" .Release.Name) (contains "oncegate" .Release.Name) -}}
{{- $name = default $name .Values.fullnameOverride -}}
{{- if gt (len $name) 53 -}}
{{- $name = printf "%s-%s" (trunc 44 $name | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "oncegate.selectorLabels" -}}
app.kubernetes.io/name: oncegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{ include "oncegate.podLabels" . }}
{{- end -}}

{{- define "oncegate.labels" -}}
{{ include "oncegate.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- range $name, $value := omit (default dict .Values.commonLabels) "app.kubernetes.io/name" "app.kubernetes.io/instance" "oncegate" }}
{{ $name | quote }}: {{ $value | quote }}
{{- end }}
{{- end -}}

{{/* The body of `metadata`. Takes a dict: gate, and optionally suffix and labels. */}}
{{- define "oncegate.metadata" -}}
name: {{ printf "%s%s" (include "oncegate.fullname" .gate) (default "" .suffix) | quote }}
namespace: {{ .gate.Release.Namespace | quote }}
labels:
  {{- merge (include "oncegate.labels" .gate | fromYaml) (default dict .labels) | toYaml | nindent 2 }}
{{- end -}}

{{/* Not empty if the admin port listens beyond the pod. */}}
{{- define "oncegate.adminIsReachable" -}}
{{- if or .Values.admin.expose (.Values.backup).enabled }}true{{ end -}}
{{- end -}}

{{/* The secretKeyRef of the admin token; empty if there is none. */}}
{{- define "oncegate.adminToken" -}}
{{- if .Values.admin.tokenSecret.name -}}
{{- toJson .Values.admin.tokenSecret -}}
{{- else if (.Values.backup).enabled -}}
{{- toJson (dict "name" (print (include "oncegate.fullname" .) "-admin") "key" "token") -}}
{{- end -}}
{{- end -}}

{{/* Marks the pods that hold this gate, whoever owns them. */}}
{{- define "oncegate.podLabels" -}}
oncegate: {{ include "oncegate.fullname" . | quote }}
{{- end -}}

{{/* Replaces the pods when the configuration changes. */}}
{{- define "oncegate.podAnnotations" -}}
checksum/oncegate-config: {{ include "oncegate.config" . | sha256sum | quote }}
{{- end -}}
