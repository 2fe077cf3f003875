{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "oncegate.metadata" (dict "gate" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "oncegate.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    {{- range $port := ternary (list "proxy" "metrics" "admin") (list "proxy" "metrics") .Values.admin.expose }}
    - ports:
        - { protocol: TCP, port: {{ get $.Values.ports $port | int }} }
      {{- with get $policy (print $port "From") }}
      from:
        {{- toYaml . | nindent 8 }}
        {{- if ne $port "admin" }}
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: oncegate-test
              app.kubernetes.io/instance: {{ $.Release.Name | quote }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- if .Values.backup.enabled }}
    - ports:
        - { protocol: TCP, port: {{ int .Values.ports.admin }} }
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: oncegate-backup
              app.kubernetes.io/instance: {{ .Release.Name | quote }}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
