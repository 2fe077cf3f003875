apiVersion: v1
kind: Service
metadata:
  {{- include "oncegate.metadata" (dict "gate" .) | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "oncegate.selectorLabels" . | nindent 4 }}
  ports:
    - { name: http, port: {{ int .Values.service.port }}, targetPort: gate-proxy }
{{- /* Services of their own, so that a LoadBalancer for the proxy never publishes these ports. */}}
{{- range $port := ternary (list "metrics" "admin") (list "metrics") (not (empty (include "oncegate.adminIsReachable" .))) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "oncegate.metadata" (dict "gate" $ "suffix" (print "-" $port) "labels" (dict "app.kubernetes.io/component" $port)) | nindent 2 }}
spec:
  selector:
    {{- include "oncegate.selectorLabels" $ | nindent 4 }}
  ports:
    - { name: gate-{{ $port }}, port: {{ get $.Values.ports $port | int }}, targetPort: gate-{{ $port }} }
{{- end }}
