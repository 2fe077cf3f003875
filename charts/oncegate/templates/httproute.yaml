{{- with .Values.httpRoute }}
{{- if .enabled }}
{{- if not .parentRefs }}
{{- fail "oncegate: httpRoute.enabled needs httpRoute.parentRefs, such as [{ name: public }]" }}
{{- end }}
{{- $gate := dict "name" (include "oncegate.fullname" $) "port" (int $.Values.service.port) }}
{{- $writes := list "POST" "PUT" "PATCH" "DELETE" }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "oncegate.metadata" (dict "gate" $) | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs: {{ toJson .parentRefs }}
  {{- with .hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    {{- if .writesOnly }}
    - matches:
        {{- range $writes }}
        - method: {{ . }}
        {{- end }}
      backendRefs: [{{ toJson $gate }}]
    {{- /* A GET that names another method is a write to WordPress and to many frameworks. */}}
    - matches:
        {{- range $writes }}
        - headers: [{ name: X-HTTP-Method-Override, value: {{ . }} }]
        - queryParams: [{ name: _method, value: {{ . }} }]
        {{- end }}
      backendRefs: [{{ toJson $gate }}]
    - backendRefs: [{{ include "oncegate.cmsBackend" $ }}]
    {{- else }}
    - backendRefs: [{{ toJson $gate }}]
    {{- end }}
{{- end }}
{{- end }}

{{- define "oncegate.cmsBackend" -}}
{{- $cms := .Values.httpRoute.cms -}}
{{- if not $cms -}}
{{- $url := .Values.config.upstream.url -}}
{{- $service := "^http://([a-z0-9-]+)(?:\\.([a-z0-9-]+)\\.svc(?:\\.[a-z.]+)?)?(?::([0-9]+))?/?$" -}}
{{- if not (regexMatch $service $url) -}}
{{- fail "oncegate: config.upstream.url is not http://NAME or http://NAME.NAMESPACE.svc, so set httpRoute.cms to the CMS's Service, such as { name: wordpress, port: 80 }" -}}
{{- end -}}
{{- $cms = dict "name" (regexReplaceAll $service $url "${1}") "port" (regexReplaceAll $service $url "${3}" | default "80" | atoi) -}}
{{- $namespace := regexReplaceAll $service $url "${2}" -}}
{{- if and $namespace (ne $namespace .Release.Namespace) -}}
{{- $cms = set $cms "namespace" $namespace -}}
{{- end -}}
{{- end -}}
{{- toJson $cms -}}
{{- end -}}
